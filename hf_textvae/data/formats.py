"""Rows from one file, or from data in memory."""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ..modeling.errors import InputError
from .columns import ReadOptions
from .delimited import read_delimited
from .lines import BLANK_LINE, BLANK_ROW, Record, read_lines

MAX_JSON_CHARACTERS = 500_000_000  # a .json file is parsed whole


def text_records(lines: Iterable[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        yield number, {"text": line.rstrip("\r\n")} if line.strip() else BLANK_ROW


def _read_text(path: Path, options: ReadOptions) -> Iterator[Record]:
    return text_records(read_lines(path, options.encoding))


def _fields(item: Any) -> dict[str, Any]:
    if isinstance(item, Mapping):
        return {str(name): value for name, value in item.items()}
    if isinstance(item, list | tuple):
        return dict(zip(("source", "target") if len(item) == 2 else map(str, range(len(item))), item, strict=True))
    return {"text": item}


def _parse_json(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg.removesuffix(' at')}). "
            "A .jsonl file holds one object a line; a .json file holds one list."
        ) from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}, line {first_line}: this JSON is too deep or too large to read.") from error


def _read_jsonl(path: Path, options: ReadOptions) -> Iterator[Record]:
    for number, line in enumerate(read_lines(path, options.encoding), 1):
        if not line.strip():
            yield number, BLANK_LINE
        elif isinstance(item := _parse_json(line.strip(), path, number), list):
            raise InputError(
                f"{path}, line {number}: a list, where a .jsonl file has one object a line. Name it .json."
            )
        else:
            yield number, _fields(item)


def load_json(path: Path, encoding: str) -> Any:
    content = io.StringIO(newline="")
    for line in read_lines(path, encoding, MAX_JSON_CHARACTERS):
        if content.tell() + len(line) > MAX_JSON_CHARACTERS:
            raise InputError(f"{path} is over the limit of {MAX_JSON_CHARACTERS:,} characters. Save it as .jsonl.")
        content.write(line)
    return _parse_json(content.getvalue().rstrip() or "[]", path, 1)


def _read_json(path: Path, options: ReadOptions) -> Iterator[Record]:
    filled = (line.strip() for line in read_lines(path, options.encoding, MAX_JSON_CHARACTERS) if line.strip())
    first = next(filled, "")
    if first.startswith("{") and first.endswith("}") and next(filled, None):  # as `Dataset.to_json` writes it
        return _read_jsonl(path, options)
    content = load_json(path, options.encoding)
    return read_objects(_rows_in(content, path) if isinstance(content, dict) else content, str(path))


def _rows_in(content: dict[str, Any], path: Path) -> Any:
    """The rows of a JSON object, in any of the layouts that pandas writes."""
    lists = [part for part in content.values() if isinstance(part, list)]
    if len(lists) == len(content) and content.keys() - {"index"} == {"columns", "data"}:
        names = content["columns"]
        for number, row in enumerate(content["data"], 1):
            if not isinstance(row, list) or len(row) != len(names):
                raise InputError(f"{path}, row {number} of `data`: not a list of {len(names)} cells, as `columns` has.")
        return [dict(zip(map(str, names), row, strict=True)) for row in content["data"]]
    if len(lists) == 1:  # such as {"data": [...]}
        return lists[0]
    if content and all(isinstance(part, dict) for part in content.values()):
        rows_are_outside = all(key.isdigit() for key in content)
        rows_are_inside = all(key.isdigit() for part in content.values() for key in part)
        if rows_are_outside and not rows_are_inside:
            return list(content.values())
        if rows_are_inside and not rows_are_outside:
            rows: dict[str, dict[str, Any]] = {}
            for name, column in content.items():
                for key, value in column.items():
                    rows.setdefault(key, {})[name] = value
            return list(rows.values())
    return content


def _read_parquet(path: Path, options: ReadOptions) -> Iterator[Record]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            yield from enumerate((row for batch in file.iter_batches(4096) for row in batch.to_pylist()), 1)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error


READERS: dict[str, Callable[[Path, ReadOptions], Iterator[Record]]] = {
    ".txt": _read_text,
    ".csv": partial(read_delimited, usual_separator=","),
    ".tsv": partial(read_delimited, usual_separator="\t"),
    ".jsonl": _read_jsonl,
    ".ndjson": _read_jsonl,
    ".json": _read_json,
    ".parquet": _read_parquet,
}


def format_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_file(path: Path, options: ReadOptions) -> Iterator[Record]:
    if format_of(path) not in READERS:
        raise InputError(f"{path} is not a kind of file that can be read. Save it as {', '.join(READERS)}.")
    return READERS[format_of(path)](path, options)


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
    return enumerate(map(_fields, data), 1)
