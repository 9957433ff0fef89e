"""Data in memory."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from hf_textvae_runtime.errors import InputError

from .features import with_class_names
from .lines import Record, checked_lines, text_records
from .part import Part, Splits
from .splits import SPLIT_NAMES

IN_MEMORY = "The data"  # in messages, where a file has its path
STANDARD_INPUT = "Standard input"


def in_memory(data: Any, name: str) -> Part | Splits:
    """A dict is of splits if it holds data sets, or has the usual names; otherwise it is of columns."""
    if data is sys.stdin:
        return Part(STANDARD_INPUT, lambda: text_records(checked_lines(data, STANDARD_INPUT)))
    usual = [split for names in SPLIT_NAMES.values() for split in names]
    items = data.items() if isinstance(data, Mapping) else []
    splits: Splits = {
        str(split): Part(name if name == IN_MEMORY else f"{name} ({split})", partial(read_objects, rows, name))
        for split, rows in items
        if split in usual or _is_dataset(rows)
    }
    return splits or Part(name, partial(read_objects, data, name))


def as_fields(item: Any) -> dict[str, Any]:
    if isinstance(item, Mapping):
        return {str(name): value for name, value in item.items()}
    if isinstance(item, list | tuple):
        return dict(zip(("source", "target") if len(item) == 2 else map(str, range(len(item))), item, strict=True))
    return {"text": item}


def read_objects(data: Any, where: str) -> Iterator[Record]:
    """Strings, dicts or (source, text) pairs; a dict of columns; a pandas frame or series; a `Dataset`."""
    if _is_dataset(data):
        data = _dataset_rows(data)
    elif hasattr(data, "itertuples"):
        names = list(data.columns)
        data = (dict(zip(names, row, strict=True)) for row in data.itertuples(index=False, name=None))
    elif isinstance(data, Mapping):
        columns = data
        if not all(isinstance(column, list) for column in columns.values()) or len({*map(len, columns.values())}) > 1:
            raise InputError(f"{where} must be a list of rows, or a dict of columns that are lists of one length.")
        data = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    elif not isinstance(data, Iterable) or isinstance(data, str | bytes):
        raise InputError(f"{where} is a {type(data).__name__}; give a list of texts or of rows, a table or a path.")
    return enumerate(map(as_fields, data), 1)


def _is_dataset(data: Any) -> bool:
    return hasattr(type(data), "cast_column") and not isinstance(data, Mapping)


def _dataset_rows(dataset: Any) -> Iterator[dict[str, Any]]:
    """Images stay as their files' bytes: they are decoded later, once, and by our own rules."""
    if not dataset.features:  # a stream may not know them
        return iter(dataset)
    is_transformed = getattr(dataset, "format", {}).get("type") == "custom"  # which expects them decoded
    for column, feature in list(dataset.features.items()):
        if getattr(feature, "decode", False) is True and not is_transformed:
            dataset = dataset.cast_column(column, replace(feature, decode=False))
    return with_class_names(dataset, {} if is_transformed else dataset.features.to_dict())
