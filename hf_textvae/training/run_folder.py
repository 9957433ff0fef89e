"""The output folder. A run works in `run/pending`, and touches nothing else until it has a whole model to show."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from ..inference.loading import WORD_VECTORS
from ..modeling.errors import InputError

TRAINING_HASHES = "training_hashes.npy"
DATA_ORIGIN = "data.json"  # where the training data was, and how it was read
HISTORY = "history.jsonl"
REPORT = "report.html"


def run_file(model: Any, name: str) -> Path | None:
    """A file of the run that made a model, if its folder is at hand."""
    path = Path(model.name_or_path, "run", name)
    return path if model.name_or_path and path.is_file() else None


def read_history(model: Any) -> list[dict[str, Any]]:
    log = run_file(model, HISTORY)
    return [json.loads(line) for line in log.read_text().splitlines()] if log else []


def write_history(stage: Path, history: list[dict[str, Any]]) -> None:
    (stage / "run" / HISTORY).write_text("".join(json.dumps(entry) + "\n" for entry in history))


class RunFolder:
    def __init__(self, out: str | os.PathLike[str]) -> None:
        self.root = Path(out).expanduser()
        self.run = self.root / "run"
        self.pending = self.run / "pending"
        self.checkpoint = self.pending / "checkpoint.safetensors"
        self.staged = self.pending / "staged"  # laid out as the root will be
        self.manifest = self.run / "files.json"

    def written(self) -> list[str]:
        """The files of the run that last finished here."""
        names = json.loads(self.manifest.read_text()) if self.manifest.is_file() else []
        return [name for name in names if not Path(name).is_absolute() and ".." not in Path(name).parts]

    def check(self, resume: bool, overwrite: bool) -> None:
        if resume:
            if not self.checkpoint.is_file():
                why = "has finished" if self.manifest.is_file() else "has no checkpoint"
                raise InputError(f"There is nothing to resume: the run in {self.root} {why}. Leave out --resume.")
        elif self.checkpoint.is_file() or self.manifest.is_file():
            if not overwrite:
                resuming = "--resume to continue it, " if self.checkpoint.is_file() else ""
                raise InputError(
                    f"{self.root} holds a run already. Pass {resuming}--overwrite to replace it, or another --out."
                )
        else:
            ours = ("config.json", "model.safetensors", "tokenizer.json", "README.md", WORD_VECTORS)
            if found := [name for name in ours if (self.root / name).exists()]:
                raise InputError(
                    f"{self.root} holds {', '.join(found)}, which no run wrote here. Give --out a new folder."
                )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out. Folders made here are removed again if nothing came to be in them."""
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"{self.root} is a file. Give --out a folder.")
        made = [folder for folder in (self.pending, self.run, self.root) if not folder.exists()]
        self.run.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.run / "lock")
        try:
            lock.acquire(timeout=0)
        except Timeout as error:
            raise InputError(f"Another run is using {self.root}. Wait for it, or give another --out.") from error
        try:
            self.pending.mkdir(exist_ok=True)
            yield
        finally:
            if self.run in made and {path.name for path in self.run.rglob("*")} <= {"lock", "pending"}:
                (self.run / "lock").unlink(missing_ok=True)
            for folder in (self.pending, *made):
                if folder.is_dir() and not any(folder.iterdir()):
                    folder.rmdir()
            lock.release()

    def hide_from_git(self) -> None:
        ignore = self.root / ".gitignore"
        rules = ignore.read_bytes() if ignore.exists() else b""
        if b"run/" not in rules.split():
            with ignore.open("ab") as file:
                file.write(b"run/\n" if rules.endswith(b"\n") or not rules else b"\nrun/\n")

    def save_checkpoint(self, tensors: dict[str, Tensor], state: dict[str, Any]) -> None:
        """One file, put in place whole or not at all."""
        part = self.checkpoint.with_suffix(".part")
        try:
            save_file(tensors, part, {"state": json.dumps(state)})
            _replace_durably(part, self.checkpoint)
        except (OSError, SafetensorError) as error:
            part.unlink(missing_ok=True)
            advice = (
                "The last one is whole: make room, then pass --resume." if self.checkpoint.exists() else "Make room."
            )
            raise InputError(f"A checkpoint could not be written in {self.root} ({error}). {advice}") from error

    def load_checkpoint(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        try:
            with safe_open(self.checkpoint, "pt") as file:
                return {name: file.get_tensor(name).clone() for name in file.offset_keys()}, json.loads(
                    file.metadata()["state"]
                )
        except SafetensorError as error:
            raise InputError(f"{self.checkpoint} is damaged ({error}). Start again with --overwrite.") from error

    def fresh_stage(self) -> Path:
        shutil.rmtree(self.staged, ignore_errors=True)
        (self.staged / "run").mkdir(parents=True)
        return self.staged

    def publish(self) -> None:
        """Move the staged files into place. The checkpoint goes last, so a run cut off here can still be resumed."""
        names = sorted(str(path.relative_to(self.staged)) for path in self.staged.rglob("*") if path.is_file())
        old = self.written()
        self._write_manifest(sorted({*old, *names}))
        # Without its config the folder is plainly no model, rather than half of one and half of another.
        (self.root / "config.json").unlink(missing_ok=True)
        for name in set(old) - set(names):
            (self.root / name).unlink(missing_ok=True)
        for name in sorted(names, key=lambda name: name == "config.json"):
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            _replace_durably(self.staged / name, self.root / name)
        self._write_manifest(names)
        shutil.rmtree(self.pending)

    def _write_manifest(self, names: list[str]) -> None:
        part = self.pending / "files.part"
        part.write_text(json.dumps(names, indent=1))
        _replace_durably(part, self.manifest)


def _replace_durably(source: Path, target: Path) -> None:
    with source.open("rb+") as file:
        os.fsync(file.fileno())
    os.replace(source, target)
