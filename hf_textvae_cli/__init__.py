"""The `textvae` command. It is apart from hf_textvae so that `--help` need not load torch."""
