"""`export.json`: all that an exported model needs besides its graphs and tokenizers, and a digest of each of those."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from xxhash import xxh3_128

from ..errors import InputError

MANIFEST = "export.json"
EXPORT_FORMAT = 1
MODEL_CONFIG = "config.json"  # of a model in torch


@dataclass(kw_only=True)
class Manifest:
    format_version: int = EXPORT_FORMAT
    task: str
    description: str  # such as "a text VAE"
    precision: str
    weights: str  # the digest of the weights that the graphs were made from, as in their config's provenance
    files: dict[str, str] = field(default_factory=dict)  # by name, with their digests
    tokenizers: dict[str, dict[str, Any]]  # by name, the arguments of each `TextTokenizer`
    start_id: int
    search: dict[str, Any]  # the saved generation config, as the fields of `SearchOptions`
    columns: dict[str, str]  # that it was trained on
    jobs: dict[str, Any] = field(default_factory=dict)  # as its run graded them
    # A VAE's
    latent_size: int = 0
    meaning_size: int = 0
    prior_spread: float = 1.0
    warning: str = ""
    # A captioner's
    by_sentence: bool = False
    sentence_openers: list[str] | None = None
    pixels: dict[str, Any] | None = None  # the fields of a `PixelFormat`

    @property
    def reads_images(self) -> bool:
        return self.pixels is not None

    def write(self, folder: Path) -> None:
        (folder / MANIFEST).write_text(json.dumps(asdict(self), indent=2) + "\n", "utf-8")

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            fields = json.loads((folder / MANIFEST).read_bytes())
            if fields["format_version"] > EXPORT_FORMAT:
                raise InputError(f"{folder} was exported by a later version. Upgrade hf_textvae, or export it again.")
            return cls(**fields)
        except InputError:
            raise
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"The {MANIFEST} of {folder} is damaged. Copy or export the model again.") from error


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()


def is_exported(name: str | os.PathLike[str]) -> bool:
    """If a model was saved into the folder since, it is that model's."""
    folder = os.path.expanduser(name)
    return os.path.isfile(os.path.join(folder, MANIFEST)) and not os.path.exists(os.path.join(folder, MODEL_CONFIG))
