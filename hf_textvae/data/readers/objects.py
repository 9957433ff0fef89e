"""Data in memory."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ...modeling.errors import InputError
from .lines import Record

IN_MEMORY = "The data"  # in messages, where a file has its path


def as_fields(item: Any) -> dict[str, Any]:
    if isinstance(item, Mapping):
        return {str(name): value for name, value in item.items()}
    if isinstance(item, list | tuple):
        return dict(zip(("source", "target") if len(item) == 2 else map(str, range(len(item))), item, strict=True))
    return {"text": item}


def read_objects(data: Any, where: str) -> Iterator[Record]:
    """Strings, dicts or (source, text) pairs; a dict of columns; a pandas frame or series; a `Dataset`."""
    if hasattr(data, "itertuples"):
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
