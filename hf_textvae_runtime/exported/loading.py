"""Opening an exported model."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..arguments import check_count
from ..errors import InputError
from .base import ExportedModel
from .captioner import ExportedCaptioner
from .folder import ExportFolder
from .language_model import ExportedLanguageModel
from .manifest import MANIFEST, MODEL_CONFIG
from .vae import ExportedVAE

EXPORTED_KINDS: dict[str, type[ExportedModel]] = {
    "lm": ExportedLanguageModel,
    "vae": ExportedVAE,
    "caption": ExportedCaptioner,
}


def load(folder: str | os.PathLike[str], *, threads: int | None = None) -> Any:
    """Open what `textvae export` wrote, as an `ExportedVAE`, an `ExportedCaptioner` or an `ExportedLanguageModel`.

    Args:
        folder: On this machine.
        threads: By default OMP_NUM_THREADS, or else one for each core.

    Example:
        >>> hf_textvae_runtime.load("runs/reviews-onnx").reconstruct("the soup was very good .")
        ['the soup was very good .']
    """
    path = Path(folder).expanduser()
    if threads is not None:
        check_count("threads", threads, maximum=1024)
    if not (path / MANIFEST).is_file():
        raise InputError(f"{path} holds no exported model. Write one with `textvae export MODEL --out DIR`.")
    if (path / MODEL_CONFIG).exists():
        raise InputError(
            f"{path} holds a model in torch, and graphs that may not be of its weights. Export it to another folder."
        )
    require_packages("onnxruntime")
    opened = ExportFolder(path, threads)
    if opened.manifest.task not in EXPORTED_KINDS:
        raise InputError(f"{path} is {opened.manifest.description}, which this version cannot run. Upgrade hf_textvae.")
    return EXPORTED_KINDS[opened.manifest.task](opened)


def require_packages(*names: str) -> None:
    if missing := [name for name in names if find_spec(name) is None]:
        version = "{}.{}".format(*sys.version_info)
        raise InputError(
            f"Exported models need `pip install {' '.join(missing)}`. "
            f"If there is no build for Python {version}, use an earlier Python."
        )
