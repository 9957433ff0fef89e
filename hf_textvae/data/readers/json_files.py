"""JSON and JSON Lines."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hf_textvae_options import ReadOptions

from ...modeling.errors import InputError
from .lines import BLANK_LINE, Record, read_lines
from .objects import as_fields, read_objects

MAX_JSON_CHARACTERS = 500_000_000  # a .json file is parsed whole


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


def read_jsonl(path: Path, options: ReadOptions) -> Iterator[Record]:
    for number, line in enumerate(read_lines(path, options.encoding), 1):
        if not line.strip():
            yield number, BLANK_LINE
        elif isinstance(item := _parse_json(line.strip(), path, number), list):
            raise InputError(
                f"{path}, line {number}: a list, where a .jsonl file has one object a line. Name it .json."
            )
        else:
            yield number, as_fields(item)


def load_json(path: Path, encoding: str) -> Any:
    content = io.StringIO(newline="")
    for line in read_lines(path, encoding, MAX_JSON_CHARACTERS):
        if content.tell() + len(line) > MAX_JSON_CHARACTERS:
            raise InputError(f"{path} is over the limit of {MAX_JSON_CHARACTERS:,} characters. Save it as .jsonl.")
        content.write(line)
    return _parse_json(content.getvalue().rstrip() or "[]", path, 1)


def read_json(path: Path, options: ReadOptions) -> Iterator[Record]:
    filled = (line.strip() for line in read_lines(path, options.encoding, MAX_JSON_CHARACTERS) if line.strip())
    first = next(filled, "")
    if first.startswith("{") and first.endswith("}") and next(filled, None):  # as `Dataset.to_json` writes it
        return read_jsonl(path, options)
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
