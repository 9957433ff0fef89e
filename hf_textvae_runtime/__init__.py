"""Inference without torch. `hf_textvae` builds on this package, and never the other way round."""
