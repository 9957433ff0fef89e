"""Changing a model's folder: one writer at a time, and all of the files or none."""

import filecmp
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from safetensors import SafetensorError

from .errors import InputError

CONFIG = "config.json"
WRITE_LOCK = ".textvae-lock"
WRITING = ".textvae-writing"  # a folder of files that are not all there yet
WRITTEN = ".textvae-written"  # the same, renamed once they are: from then on the change is finished, never undone
WAIT_SECONDS = 120


@contextmanager
def holding(path: Path, seconds: float, refusal: str, may_nest: bool = True) -> Iterator[None]:
    """A lock whose file goes with it. If it `may_nest`, the thread that holds it can take it again."""
    lock = FileLock(path.resolve(), is_singleton=may_nest)
    try:
        lock.acquire(timeout=seconds)
    except Timeout as error:
        raise InputError(refusal) from error
    try:
        yield
    finally:
        # On POSIX a lock's file is safe to remove only while it is held. On Windows it cannot be, and filelock does it.
        if lock.lock_counter == 1 and os.name == "posix":
            with suppress(OSError):
                path.unlink()
        lock.release()


@contextmanager
def write_lock(folder: Path) -> Iterator[None]:
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with holding(folder / WRITE_LOCK, WAIT_SECONDS, f"Another program is writing to {folder}. Try again later."):
        if (folder / WRITTEN).is_dir():  # its writer was killed
            _move_written(folder)
        yield


def finish_interrupted_write(folder: Path) -> None:
    if (folder / WRITTEN).is_dir():
        with write_lock(folder):
            pass


@contextmanager
def replacing_files(place: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives an empty folder. What is written there replaces its namesakes in `place`, unless anything fails."""
    folder = Path(place).expanduser()
    with write_lock(folder):
        stage = folder / WRITING
        shutil.rmtree(stage, ignore_errors=True)
        try:
            stage.mkdir()
            yield stage
            make_durable(stage, folder)
            stage.rename(folder / WRITTEN)
        except SafetensorError as error:  # how that library reports a full disk
            raise OSError(f"The weights could not be written in {folder}, which is unchanged: {error}") from error
        finally:
            shutil.rmtree(stage, ignore_errors=True)
        _move_written(folder)


def files_in(folder: Path) -> list[str]:
    return sorted(
        path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file() and path.name != WRITE_LOCK
    )


def make_durable(stage: Path, folder: Path) -> None:
    """Flush the staged files, and give them all one mode: that of the config which they join, or the usual one."""
    mode = stat.S_IMODE((folder / CONFIG).stat().st_mode) if (folder / CONFIG).is_file() else usual_mode(stage)
    for name in files_in(stage):
        flush(stage / name)
        with suppress(OSError):  # some drives have no modes
            (stage / name).chmod(mode)


def usual_mode(new_folder: Path) -> int:
    """Of a new file. safetensors makes its own 0600, and the umask cannot be read without setting it."""
    return stat.S_IMODE(new_folder.stat().st_mode) & 0o666


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def move_files(stage: Path, folder: Path) -> None:
    """The config goes last. Unchanged files stay, since Windows cannot replace weights that a model has mapped."""
    for name in sorted(files_in(stage), key=lambda name: name == CONFIG):
        source, target = stage / name, folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if _same_mode(source, target) and filecmp.cmp(source, target, shallow=False):
            source.unlink()
        else:
            os.replace(source, target)
    filecmp.clear_cache()  # it would take a later file of the same size and time for this one


def _same_mode(source: Path, target: Path) -> bool:
    return target.is_file() and source.stat().st_mode == target.stat().st_mode


def _move_written(folder: Path) -> None:
    move_files(folder / WRITTEN, folder)
    shutil.rmtree(folder / WRITTEN)
