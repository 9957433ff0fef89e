"""The output folder. A run works in `run/pending`, and touches nothing else until its training has ended."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..inference.loading import WORD_VECTORS
from ..inference.training_texts import hide_from_git
from ..modeling.attachments import remove_unused_attachments
from ..modeling.base import NativeModel
from ..modeling.errors import InputError
from ..modeling.folders import (
    files_in,
    finish_interrupted_write,
    holding,
    replacing_files,
    write_lock,
)
from ..modeling.summary import TrainingSummary

DATA_ORIGIN = "data.json"  # where the training data was, and how it was read
FINGERPRINT = "identity.json"  # of the run that finished, so that repeating its command is known for what it is
HISTORY = "history.jsonl"
REPORT = "report.html"
MANIFEST = "run/files.json"


def run_file(model: NativeModel, name: str) -> Path | None:
    """A file of the run that made a model, if its folder is at hand."""
    path = Path(model.name_or_path, "run", name)
    return path if model.name_or_path and path.is_file() else None


def read_run_file(path: Path, kind: type, by_line: bool = False) -> Any:
    """JSON of that kind, or a list with one for each line."""
    try:
        found = [json.loads(part) for part in (path.read_bytes().splitlines() if by_line else [path.read_bytes()])]
    except ValueError:
        found = [None]
    if not all(isinstance(item, kind) for item in found):
        raise InputError(f"{path} is damaged. Delete it; the model does not need it.")
    return found if by_line else found[0]


def read_history(model: NativeModel) -> list[dict[str, Any]]:
    """Empty if the model has since been changed, or saved over another one's run."""
    log = run_file(model, HISTORY)
    history = read_run_file(log, dict, by_line=True) if log else []
    is_its_own = history and history[-1].get("step") == TrainingSummary.of(model.config).steps
    return history if is_its_own else []


class RunFolder:
    def __init__(self, out: str | os.PathLike[str]) -> None:
        self.root = Path(out).expanduser()
        self.run = self.root / "run"
        self.pending = self.run / "pending"
        self.checkpoint = self.pending / "checkpoint.safetensors"
        self.manifest = self.root / MANIFEST

    def written(self) -> list[str]:
        """The files of the run that last finished here."""
        names = read_run_file(self.manifest, list) if self.manifest.is_file() else []
        paths = [Path(str(name)) for name in names]
        return [path.as_posix() for path in paths if not path.anchor and ".." not in path.parts]

    def check(self, resume: bool, overwrite: bool) -> None:
        finish_interrupted_write(self.root)
        if self.checkpoint.is_file() or self.written():
            if not (overwrite or resume):
                resuming = "`resume=True` to continue it, " if self.checkpoint.is_file() else ""
                raise InputError(
                    f"{self.root} holds a run already. Pass {resuming}`overwrite=True` to replace it, or another `out`."
                )
        else:
            ours = ("config.json", "model.safetensors", "tokenizer.json", "README.md", WORD_VECTORS)
            if found := [name for name in ours if (self.root / name).exists()]:
                raise InputError(
                    f"{self.root} holds {', '.join(found)}, which no run wrote here. Give `out` a new folder."
                )

    def check_room(self, size: int) -> None:
        if (free := shutil.disk_usage(self.root).free) < size:
            raise InputError(
                f"The model and its checkpoint need {size / 1e6:,.0f} MB in {self.root}, and {free / 1e6:,.0f} MB are "
                "free. Make room, or give another `out`."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out. Folders made here are removed again if nothing came to be in them."""
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"{self.root} is a file. Give `out` a folder.")
        made = [folder for folder in (self.run, self.root) if not folder.exists()]
        self.run.mkdir(parents=True, exist_ok=True)
        refusal = f"Another run is using {self.root}. Wait for it, or give another `out`."
        try:
            with holding(self.run / "lock", 0, refusal, may_nest=False):
                made.insert(0, self.pending)
                self.pending.mkdir(exist_ok=True)
                yield
        finally:
            for folder in made:
                with suppress(OSError):  # it is not empty
                    folder.rmdir()

    @contextmanager
    def publishing(self, keep_checkpoint: bool = False) -> Iterator[Path]:
        """Gives an empty folder, laid out as the root is. What is written there replaces the last run's files.

        The checkpoint goes last, so a run that is cut off here can still be resumed.
        """
        hide_from_git(self.root)
        try:
            with write_lock(self.root):
                old = self.written()
                with replacing_files(self.root) as stage:
                    (stage / "run").mkdir()
                    yield stage
                    new = files_in(stage)
                    (stage / MANIFEST).write_text(json.dumps(sorted({*old, *new}), indent=1))
                remove_unused_attachments(self.root)
                if left_over := set(old) - set(new):
                    for name in left_over:
                        (self.root / name).unlink(missing_ok=True)
                    with replacing_files(self.root) as stage:
                        (stage / "run").mkdir()
                        (stage / MANIFEST).write_text(json.dumps(new, indent=1))
        except OSError as error:
            advice = "The checkpoint is whole: make room, then pass `resume=True`." * self.checkpoint.exists()
            raise InputError(f"The model could not be written in {self.root} ({error}). {advice}".strip()) from error
        if not keep_checkpoint:
            shutil.rmtree(self.pending, ignore_errors=True)
