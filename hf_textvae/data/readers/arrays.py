"""Rows of numbers, from NumPy's files or from memory."""

import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hf_textvae_runtime.errors import InputError

from ...progress import say
from .objects import IN_MEMORY
from .splits import SPLIT_NAMES


@dataclass
class Arrays:
    values: np.ndarray  # float32, [rows, ...]
    labels: np.ndarray | None = None
    were_bytes: bool = False

    @property
    def look_like_pixels(self) -> bool:
        return self.were_bytes and self.values.max() > 1

    def __len__(self) -> int:
        return len(self.values)

    def select(self, rows: np.ndarray) -> Arrays:
        return Arrays(self.values[rows], None if self.labels is None else self.labels[rows], self.were_bytes)


def read_arrays(data: Any, split: str) -> Arrays:
    """One array, or that split of an archive of them."""
    if (found := find_arrays(data, split, whole=True)) is None:
        raise InputError(f"The archive has no array named x_{split} or {split}. Save the one to use as a .npy file.")
    return found


def find_arrays(data: Any, split: str, whole: bool = False) -> Arrays | None:
    """`whole` lets undivided data stand for the split."""
    name = os.fspath(data) if isinstance(data, str | os.PathLike) else IN_MEMORY
    try:
        if isinstance(data, str | os.PathLike):
            if not Path(data).expanduser().is_file():
                raise InputError(f"There is no file {name!r}. Give a .npy or .npz file.")
            data = np.load(Path(data).expanduser(), mmap_mode="r")
        values, labels = (
            _in_archive(data, split, whole) if isinstance(data, Mapping) else (data if whole else None, None)
        )
        if values is None:
            return None
        values = np.asarray(values)
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{name} is not a NumPy array of numbers. Save one with `numpy.save`.") from error
    if values.dtype.kind not in "buif" or values.ndim < 2 or not values.size:
        raise InputError(
            f"{name} must hold rows of numbers, [rows, ...]; it has {values.dtype} of shape {list(values.shape)}."
        )
    with np.errstate(over="ignore"):
        numbers = np.array(values, np.float32, order="C")
    for row in np.flatnonzero(~np.isfinite(numbers.reshape(len(numbers), -1)).all(1))[:1]:
        raise InputError(f"{name}, row {row}: found NaN or infinity. Fill it in, or remove the row.")
    has_labels = np.asarray(labels).shape in ((len(values),), (len(values), 1))
    return Arrays(numbers, np.asarray(labels).ravel() if has_labels else None, values.dtype == np.uint8)


def _in_archive(archive: Mapping[str, Any], split: str, whole: bool) -> tuple[Any, Any]:
    keys = {key.lower(): key for key in archive}
    pairs = [(f"{prefix}{name}", f"y_{name}") for name in SPLIT_NAMES[split] for prefix in ("x_", "")]
    candidates = [key for key in keys if not key.startswith(("y_", "label")) and key != "y"]
    if whole and len(candidates) == 1 and not (split == "train" and candidates[0].endswith("test")):
        pairs.append((candidates[0], next((key for key in keys if key not in candidates), "")))
    for values, labels in pairs:
        if values in keys:
            return archive[keys[values]], _labels(archive, keys.get(labels, ""))
    return None, None


def _labels(archive: Mapping[str, Any], key: str) -> Any:
    try:
        return archive.get(key)
    except ValueError:
        say(f"{key} holds Python objects, which are never unpickled. To colour the maps, save it with `.astype(str)`.")
        return None
