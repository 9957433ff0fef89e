"""Writing a model as ONNX graphs, for `hf_textvae_runtime`."""
