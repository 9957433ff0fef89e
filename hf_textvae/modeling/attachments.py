"""Files of tensors that a config names, and that are saved and pushed with its model, such as an attribute's editor.

Each is named for its content. So one never changes, and the config alone says which of them are in use.
"""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from safetensors.torch import save_file
from torch import Tensor

from .folders import CONFIG

ATTACHMENT_KINDS = ("editor", "sources", "consensus")
ATTACHMENT_GLOBS = [f"{kind}-*.safetensors" for kind in ATTACHMENT_KINDS]
ATTACHMENT_FILE = re.compile(rf"({'|'.join(ATTACHMENT_KINDS)})-[0-9a-f]{{16}}\.safetensors")

Tensors = dict[str, Tensor]


def attachment_name(kind: str, tensors: Tensors) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].contiguous().numpy())
    return f"{kind}-{digest.hexdigest()[:16]}.safetensors"


def write_attachments(attached: dict[str, Tensors], names: list[str], folder: Path) -> None:
    for name in attached.keys() & names:
        save_file(attached[name], folder / name)


def remove_unused_attachments(folder: Path) -> None:
    for path in folder.glob("*.safetensors"):
        with suppress(OSError):  # Windows keeps a file that a model has mapped
            if ATTACHMENT_FILE.fullmatch(path.name) and path.name.encode() not in (folder / CONFIG).read_bytes():
                path.unlink()
