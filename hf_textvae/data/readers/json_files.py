"""JSON and JSON Lines."""

import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError

from .columns import TEXT_NAMES, fold, holds_prose
from .lines import BLANK_LINE, Record, read_lines
from .objects import as_fields, read_objects

MAX_JSON_CHARACTERS = 500_000_000  # a .json file is parsed whole
MAX_JSON_OBJECTS = 5_000_000  # and lists; each takes tens of bytes, however short it is
_ROW_NAMES = ("data", "rows", "records", *TEXT_NAMES)


def _parse_json(text: str, path: Path, first_line: int, object_hook: Callable[[Any], Any] | None = None) -> Any:
    try:
        return json.loads(text, strict=False, object_hook=object_hook)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg.removesuffix(' at')}). "
            "A .jsonl file holds one object a line; a .json file holds one list."
        ) from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}, line {first_line}: this JSON is too deep or too large to read.") from error


def read_jsonl(path: Path, options: ReadOptions) -> Iterator[Record]:
    for number, line in enumerate(read_lines(path, options.encoding), 1):
        if not line.strip():
            yield number, BLANK_LINE
        elif isinstance(item := _parse_json(line.strip(), path, number), list):
            raise InputError(f"{path}, line {number}: a list, where .jsonl has one object a line. Name it .json.")
        else:
            yield number, as_fields(item)


def load_json(path: Path, encoding: str, object_hook: Callable[[Any], Any] | None = None) -> Any:
    content, objects = io.StringIO(newline=""), 0
    for line in read_lines(path, encoding, MAX_JSON_CHARACTERS):
        objects += line.count("{") + line.count("[")
        if content.tell() + len(line) > MAX_JSON_CHARACTERS or objects > MAX_JSON_OBJECTS:
            limits = f"{MAX_JSON_CHARACTERS:,} characters or {MAX_JSON_OBJECTS:,} objects"
            raise InputError(f"{path} is over the limit of {limits}. Save it as .jsonl.")
        content.write(line)
    return _parse_json(content.getvalue().rstrip() or "[]", path, 1, object_hook)


def read_json(path: Path, options: ReadOptions) -> Iterator[Record]:
    filled = (line.strip() for line in read_lines(path, options.encoding, MAX_JSON_CHARACTERS) if line.strip())
    first = next(filled, "")
    if first.startswith("{") and first.endswith("}") and next(filled, None):  # as `Dataset.to_json` writes it
        return read_jsonl(path, options)
    content = load_json(path, options.encoding)
    return read_objects(_rows_in(content, path, options) if isinstance(content, dict) else content, str(path))


def _rows_in(content: dict[str, Any], path: Path, options: ReadOptions) -> Any:
    """The rows of a JSON object, in any of the layouts that pandas writes."""
    lists = [name for name, part in content.items() if isinstance(part, list)]
    if len(lists) == len(content) and content.keys() - {"index"} == {"columns", "data"}:
        names = content["columns"]
        for number, row in enumerate(content["data"], 1):
            if not isinstance(row, list) or len(row) != len(names):
                raise InputError(f"{path}, row {number} of `data`: not a list of {len(names)} cells, as `columns` has.")
        return [dict(zip(map(str, names), row, strict=True)) for row in content["data"]]
    if len(lists) == 1:  # the rows of {"data": [...]}, but not of {"text": "...", "tags": [...]}
        if options.text_column not in content and _is_the_rows(lists[0], content):
            return content[lists[0]]
        listing = ", ".join(map(repr, content))
        if (name := options.text_column or "text") not in content:
            raise InputError(f"It is not clear which part of {path} to read. Give `text_column` one of: {listing}.")
        texts = list(content[name].values()) if isinstance(content[name], dict) else content[name]
        return {name: texts} if isinstance(texts, list) else [content]
    if content and all(isinstance(part, dict) for part in content.values()):
        rows_are_outside = all(key.isdigit() for key in content)
        if rows_are_outside != all(key.isdigit() for part in content.values() for key in part):
            if rows_are_outside:
                return list(content.values())
            keys = dict.fromkeys(key for part in content.values() for key in part)
            return ({name: column.get(key) for name, column in content.items()} for key in keys)
    return content


def _is_the_rows(name: str, content: dict[str, Any]) -> bool:
    """Whether an object's one list has a usual name, or nothing beside it could be the data."""
    others = {key: part for key, part in content.items() if isinstance(part, dict | str)}
    is_table = any(isinstance(row, dict | list) for row in content[name][:1])
    could_be_texts = not is_table and any(isinstance(part, dict) or holds_prose([part]) for part in others.values())
    return fold(name) in _ROW_NAMES or not (could_be_texts or any(fold(key) in _ROW_NAMES for key in others))
