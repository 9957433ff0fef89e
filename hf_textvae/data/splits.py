"""Finding a split in whatever was given as data: a file, a folder, a Hub id or an object."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..modeling.errors import InputError
from .formats import READERS, format_of

SPLIT_NAMES = {"train": ("train",), "validation": ("validation", "valid", "val", "dev"), "test": ("test",)}


def find_splits(data: Any) -> dict[str, Any] | None:
    """The splits of `data`, each a list of paths or an object; None if it is not divided."""
    if isinstance(data, str | os.PathLike):
        path = Path(data).expanduser()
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
        return [Path(data).expanduser()] if isinstance(data, str | os.PathLike) else data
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
    shard = re.compile(rf"({names})-\d+-of-\d+", re.IGNORECASE)
    return whole or [path for path in entries if shard.match(path.name) and format_of(path) in READERS]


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
