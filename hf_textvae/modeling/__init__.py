"""All that a checkpoint needs to run, save and push. Imports only torch, transformers and huggingface_hub."""
