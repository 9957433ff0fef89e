"""Opening the files of an exported folder. Each must be the one that its manifest names."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from .manifest import Manifest, file_digest
from .tokenizer import TextTokenizer

QUIET = 3  # onnxruntime's level for errors alone


class ExportFolder:
    """A file is read when a job first needs it: sampling never pays for an encoder."""

    def __init__(self, path: Path, threads: int | None = None) -> None:
        self.path, self.threads = path.absolute(), threads
        self.manifest = Manifest.read(path)
        if missing := [name for name in self.manifest.files if not (path / name).is_file()]:
            raise InputError(f"{path} lacks {', '.join(missing)}. Copy or export the model again.")
        self._sessions: dict[str, Any] = {}

    def _checked(self, name: str) -> Path:
        path = self.path / name
        if not path.is_file() or file_digest(path) != self.manifest.files.get(name):
            raise InputError(
                f"{path} is damaged, or of another export than the files beside it. Copy or export the model again."
            )
        return path

    def tokenizer(self, name: str) -> TextTokenizer:
        return TextTokenizer(self._checked(f"{name}.json"), **self.manifest.tokenizers[name])

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        with np.load(self._checked(f"{name}.npz")) as archive:
            return dict(archive)

    def session(self, graph: str, runs_in_a_loop: bool = False) -> Any:
        if graph not in self._sessions:
            self._sessions[graph] = self._open(graph, runs_in_a_loop)
        return self._sessions[graph]

    def _open(self, graph: str, runs_in_a_loop: bool) -> Any:
        import onnxruntime  # an optional extra

        options = onnxruntime.SessionOptions()
        options.log_severity_level = QUIET
        options.intra_op_num_threads = self.threads or _threads_from_environment()
        # Each session has threads of its own. An encoder's would spin on the cores that the search then needs.
        options.add_session_config_entry("session.intra_op.allow_spinning", str(int(runs_in_a_loop)))
        options.enable_mem_pattern = False  # it keeps a plan for each shape, and hardly two calls share one
        if (weights := f"{graph}.onnx.data") in self.manifest.files:
            self._checked(weights)
        return onnxruntime.InferenceSession(self._checked(f"{graph}.onnx"), options, ["CPUExecutionProvider"])

    def run(self, graph: str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        session = self.session(graph)
        return dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))


def _threads_from_environment() -> int:
    """As torch takes them. To onnxruntime, 0 is one for each core."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() else 0
