"""Finding a split in whatever was given as data: a file, a folder, a Hub id or an object."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...modeling.errors import InputError
from .formats import READERS, format_of

SPLIT_NAMES = {"train": ("train",), "validation": ("validation", "valid", "val", "dev"), "test": ("test",)}


def find_splits(data: Any) -> dict[str, Any] | None:
    """The splits of `data`, each a list of paths or an object; None if it is not divided."""
    if isinstance(data, str | os.PathLike):
        path = Path(os.path.expanduser(data))  # `Path.expanduser` fails on a name such as ~$a.csv
        if path.is_dir():
            return {split: found for split in SPLIT_NAMES if (found := _in_folder(path, split))} or None
        if path.exists():
            return None
        data = _from_hub(os.fspath(data))
    if isinstance(data, Mapping):
        return {split: data[name] for split, names in SPLIT_NAMES.items() for name in names if name in data} or None
    return None


def choose_split(data: Any, split: str) -> Any:
    """That split, or the whole of undivided data."""
    splits = find_splits(data)
    if splits is None:
        return [Path(os.path.expanduser(data))] if isinstance(data, str | os.PathLike) else data
    if split not in splits:
        where = os.fspath(data) if isinstance(data, str | os.PathLike) else "The data"
        raise InputError(f"{where} has no {split} split, only {' and '.join(splits)}. Name the file to use.")
    return splits[split]


def _in_folder(folder: Path, split: str) -> list[Path]:
    names = "|".join(SPLIT_NAMES[split])
    entries = sorted(folder.iterdir())
    whole = [
        path
        for path in entries
        if re.fullmatch(names, path.name.split(".")[0], re.IGNORECASE) and (path.is_dir() or format_of(path) in READERS)
    ]
    if len(whole) > 1:
        raise InputError(f"{folder} has several {split} splits: {', '.join(path.name for path in whole)}. Name one.")
    return whole or _shards([path for path in entries if format_of(path) in READERS], names)


def _shards(files: list[Path], names: str) -> list[Path]:
    """In order, and only if each is there once. They may be numbered from 0 or from 1."""
    pattern = re.compile(rf"(?:{names})-(\d+)-of-(\d+)", re.IGNORECASE)
    shards = {path: found for path in files if (found := pattern.match(path.name))}
    if not shards:
        return []
    paths = sorted(shards, key=lambda path: int(shards[path][1]))
    numbers = [int(shards[path][1]) for path in paths]
    first = shards[paths[0]]
    total = int(first[2])
    if len(set(numbers)) < len(numbers) or len(paths) > total or any(int(one[2]) != total for one in shards.values()):
        listing = ", ".join(path.name for path in paths[:6])
        raise InputError(f"{paths[0].parent} mixes the shards of several sets ({listing}). Keep only one set there.")
    if len(paths) < total:
        start = int(numbers[0] > 0 and numbers[-1] == total)
        missing = min(set(range(start, start + len(paths) + 1)) - set(numbers))
        name = f"{first.string[: first.start(1)]}{missing:0{len(first[1])}}{first.string[first.end(1) :]}"
        raise InputError(
            f"{paths[0].parent} has {len(paths)} of {total} shards, and lacks {name}. Copy the rest, or name one file."
        )
    return paths


def _from_hub(name: str) -> Any:
    missing = f"There is no file or folder {name!r}"
    looks_local = format_of(Path(name)) in READERS or Path(name.split("/")[0]).exists()
    if looks_local or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise InputError(f"{missing}. Check the path; a data set on the Hub is named as owner/name.")
    from datasets import load_dataset

    try:
        return load_dataset(name)
    except Exception as error:  # the library raises a dozen kinds, according to what failed
        raise InputError(f"{missing}, and it could not be loaded from the Hub: {error}") from error
