"""Runs the runtime and the command where torch, transformers and the other heavy packages cannot be imported."""

import json
import sys

ABSENT = {"torch", "transformers", "huggingface_hub", "safetensors", "onnx", "scipy", "sklearn", "pandas"}


class Absent:
    @staticmethod
    def find_spec(name, *_):
        if name in ABSENT:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


sys.meta_path.insert(0, Absent)

if sys.argv[1] == "textvae":
    from hf_textvae_cli.main import run

    del sys.argv[1]
    run()

ABSENT |= {"hf_textvae", "pyarrow", "rich"}

import hf_textvae_runtime  # noqa: E402

jobs = json.loads(sys.argv[1])
print(json.dumps([getattr(hf_textvae_runtime.load(folder), job)(first, **more) for folder, job, first, more in jobs]))
