"""Which texts a model was trained on. Their hashes stay in its `run` folder, which is never published."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np

from ..data.holdout import loose_hashes
from ..data.personal import redact
from ..modeling.base import NativeModel
from ..modeling.provenance import TRAINING_HASHES, Provenance, short_digest


@dataclass(frozen=True)
class TrainingHashes:
    """Of the texts, or for a captioner of its sources. An image stands for the hash of its bytes."""

    hashes: np.ndarray
    are_complete: bool
    lack_marks: bool = False

    @classmethod
    def of(cls, model: NativeModel) -> Self:
        """Empty and incomplete if the file is missing, damaged or another model's."""
        model.drop_stale_results()
        provenance = Provenance.of(model.config)
        try:
            content = Path(model.name_or_path, "run", TRAINING_HASHES).read_bytes()
            if short_digest(content) == provenance.training_hashes:
                return cls(np.load(io.BytesIO(content)), provenance.hashes_are_complete, provenance.hashes_lack_marks)
        except OSError, ValueError, EOFError:
            pass
        return cls(np.zeros(0, np.uint64), are_complete=False)

    def __len__(self) -> int:
        return len(self.hashes)

    def __or__(self, other: Self) -> Self:
        hashes = np.union1d(self.hashes, other.hashes)
        return type(self)(hashes, self.are_complete and other.are_complete, self.lack_marks or other.lack_marks)

    def contain(self, texts: Sequence[str]) -> np.ndarray:
        """As they are or redacted, since any of the runs that made the model may have redacted them."""
        forms = product((texts, list(map(redact, texts))), {True, not self.lack_marks})
        return np.asarray(np.isin([loose_hashes(*form) for form in forms], self.hashes).any(0))

    def save(self, model: NativeModel, folder: Path) -> None:
        """Before the model is, since its config names this file."""
        np.save(content := io.BytesIO(), self.hashes)
        (folder / "run").mkdir(exist_ok=True)
        (folder / "run" / TRAINING_HASHES).write_bytes(content.getvalue())
        with Provenance.editing(model.config) as provenance:
            provenance.training_hashes = short_digest(content.getvalue())
            provenance.hashes_are_complete, provenance.hashes_lack_marks = self.are_complete, self.lack_marks


def hide_from_git(folder: Path) -> None:
    ignore = folder / ".gitignore"
    rules = ignore.read_bytes() if ignore.exists() else b""
    if b"run/" not in rules.split():
        with ignore.open("ab") as file:
            file.write(b"run/\n" if rules.endswith(b"\n") or not rules else b"\nrun/\n")
