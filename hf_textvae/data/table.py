"""The one reader: any form of data becomes a table of texts on disk, with an account of what was skipped."""

import json
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..modeling.errors import InputError
from .columns import (
    SOURCE_NAMES,
    TARGET_NAMES,
    TEXT_NAMES,
    ReadOptions,
    column_names,
    fold,
    named_column,
    obvious_column,
)
from .formats import read_file, read_objects
from .image_folder import coco_captions, images_in, is_image_name, read_image_folder
from .lines import UNDECODED, Record
from .splits import choose_split
from .tokens import chunked

MAX_TEXT_CHARACTERS = 100_000
IN_MEMORY = "The data"  # in messages, where a file has its path
SCHEMA = pa.schema([("line", pa.int64()), *((name, pa.string()) for name in ("text", "source", "label", "row"))])


@dataclass
class Table:
    """One row for each text; a cell with a list of texts gives several. `row` holds the user's whole row as JSON."""

    name: str
    columns: list[str]
    text_column: str
    source_column: str | None = None
    label_column: str | None = None
    has_images: bool = False  # sources are paths
    rows_kept: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    first_skipped: dict[str, int] = field(default_factory=dict)  # the first line for each reason
    uncaptioned: list[str] = field(default_factory=list)
    file: str = field(init=False)  # an Arrow stream
    _length: int = field(init=False, default=0)
    _folder: tempfile.TemporaryDirectory[str] = field(init=False, repr=False)

    def __len__(self) -> int:
        return self._length

    def values(self, column: str, rows: np.ndarray | None = None) -> Iterator[Any]:
        """A column's values, at `rows` if given, which must rise."""
        start = 0
        # Through a buffer: every page touched in the map would count towards the process's memory.
        with pa.OSFile(self.file) as file:
            for chunk in (batch[column] for batch in pa.ipc.open_stream(file)):
                if rows is None:
                    yield from chunk.to_pylist()
                else:
                    first, last = np.searchsorted(rows, [start, start + len(chunk)])
                    yield from chunk.take(rows[first:last] - start).to_pylist()
                start += len(chunk)

    @property
    def tokenized_columns(self) -> list[str]:
        return ["text", "source"] if self.source_column and not self.has_images else ["text"]

    def skip(self, reason: str, line: int) -> None:
        self.skipped[reason] += 1
        self.first_skipped.setdefault(reason, line)

    def require_every_row(self) -> None:
        """For results that must line up with the user's rows."""
        if line := self.first_skipped.get("without a text"):
            raise InputError(
                f"{self.name}, line {line}: no text under {self.text_column!r}. Fill it in, "
                "or pass --skip-bad to leave such rows out."
            )

    def row_fields(self) -> Iterator[dict[str, Any]]:
        return map(json.loads, self.values("row"))

    def skipped_note(self) -> str:
        return "; ".join(
            f"{count:,} {why} (first at line {self.first_skipped[why]})" for why, count in self.skipped.items()
        )


def read_table(
    data: Any,
    options: ReadOptions,
    split: str = "train",
    *,
    paired: bool = False,
    sources_only: bool = False,
    keep_rows: bool = False,
    usual_columns: dict[str, str] | None = None,
) -> Table:
    """Read a split of `data`, or all of it if it has none. `paired` asks for a source beside each text.

    With `sources_only`, the texts are what a captioner would read.
    `usual_columns` fill in the options that are not given, where the data has such columns.
    """
    usual = {option: name for option, name in (usual_columns or {}).items() if getattr(options, option) is None}
    part = choose_split(data, split)
    is_paths = isinstance(part, list) and bool(part) and isinstance(part[0], Path)
    name = str(part[0]) if is_paths else IN_MEMORY
    records = chain.from_iterable(read_file(path, options) for path in part) if is_paths else read_objects(part, name)
    if is_folder := is_paths and _holds_images(part[0], options, paired):
        records = read_image_folder(part[0], options, usual.get("text_column"))
        options, paired = replace(options, text_column="captions", source_column="source", label_column=None), True

    head: list[Record] = []
    sample: list[dict[str, Any]] = []
    for record in records:
        head.append(record)
        if isinstance(record[1], dict):
            sample.append(record[1])
            if len(sample) == 200:
                break
    if not sample:
        raise InputError(f"{name} is empty. Give it one text a line, or a table with a column of texts.")
    present = {fold(column) for column in column_names(sample)} - {
        fold(options.text_column or ""),
        fold(options.source_column or ""),
    }
    options = replace(options, **{option: column for option, column in usual.items() if fold(column) in present})  # type: ignore[arg-type]
    table = _choose_sources(name, sample, options) if sources_only else _choose_columns(name, sample, options, paired)
    table.has_images |= is_folder
    _store(table, _rows(table, chain(head, records), keep_rows))
    if not len(table):
        raise InputError(f"{name} has no text under {table.text_column!r}. Name another column with --text-column.")
    return table


def _holds_images(path: Path, options: ReadOptions, paired: bool) -> bool:
    if path.is_dir():
        if not images_in(path):
            raise InputError(
                f"{path} has no images, and no file named train, validation or test. Name the file to use."
            )
        return True
    if not paired:
        return False
    if coco_captions(path, options.encoding):
        return True
    first = next((fields for _, fields in read_file(path, options) if isinstance(fields, dict)), {})
    # A table of text pairs may mention images too, so only the source column counts.
    if options.source_column is None:
        return "filename" in map(fold, first)
    return is_image_name(str(_cell(first, options.source_column)).strip())


def _choose_sources(name: str, sample: list[dict[str, Any]], options: ReadOptions) -> Table:
    columns = column_names(sample)
    usual = next((column for column in columns if fold(column) in (*SOURCE_NAMES, "filename")), None)
    if not (wanted := options.source_column or usual or obvious_column(sample, columns, SOURCE_NAMES)):
        listing = ", ".join(map(repr, columns))
        raise InputError(f"It is not clear which column of {name} to read. Give --source-column one of: {listing}.")
    return Table(name, columns, named_column(wanted, columns, "--source-column", name))


def _choose_columns(name: str, sample: list[dict[str, Any]], options: ReadOptions, paired: bool) -> Table:
    columns = column_names(sample)
    given = {"--text-column": options.text_column, "--source-column": options.source_column}
    text, source = (wanted and named_column(wanted, columns, flag, name) for flag, wanted in given.items())
    label = options.label_column and named_column(options.label_column, columns, "--label-column", name)
    listing = ", ".join(map(repr, columns))
    if paired and not source:
        source = next((column for column in columns if fold(column) in (*SOURCE_NAMES, "filename")), None)
        if source is None:
            way_out = "Name the one to read with --source-column" if columns[1:] else "Give it pairs, or images"
            raise InputError(f"A captioner needs a source for each text, and {name} has only: {listing}. {way_out}.")
    others = [column for column in columns if column not in (source, label)]
    text = text or obvious_column(sample, others, (*TARGET_NAMES, "text") if source else TEXT_NAMES)
    if text is None:
        raise InputError(
            f"It is not clear which column of {name} holds the text. Give --text-column one of: {listing}."
        )
    has_images = source is not None and 2 * sum(is_image_name(str(fields.get(source))) for fields in sample) > len(
        sample
    )
    return Table(name, columns, text, source or None, label or None, has_images)


def _rows(table: Table, records: Iterator[Record], keep_rows: bool) -> Iterator[tuple[Any, ...]]:
    for line, fields in records:
        if isinstance(fields, str):
            table.skip(fields, line)
            continue
        cell = _cell(fields, table.text_column)
        items = cell if isinstance(cell, list | np.ndarray) else [cell]
        texts = [text for item in items if (text := _as_text(item, table, line))]
        source = table.source_column and _as_text(_cell(fields, table.source_column), table, line, table.has_images)
        if table.source_column and not source:
            table.skip("without a source", line)
        elif not texts:
            table.skip("without a text", line)
            if table.has_images and source:
                table.uncaptioned.append(source)
        else:
            label = table.label_column and _as_text(as_label(_cell(fields, table.label_column)), table, line)
            table.rows_kept += 1
            row = None
            if keep_rows:
                row = json.dumps(fields, default=str)
                table.columns += [name for name in fields if name not in table.columns]
            yield from ((line, text, source, label or None, row) for text in texts)


def _cell(fields: dict[str, Any], column: str) -> Any:
    if column in fields:
        return fields[column]
    return next((value for name, value in fields.items() if fold(name) == fold(column)), None)


def _as_text(value: Any, table: Table, line: int, is_path: bool = False) -> str:
    if not isinstance(value, str):
        import pandas as pd  # slow to import, and files of text never need it

        if not (value is None or isinstance(value, Path) or pd.api.types.is_scalar(value)) or isinstance(value, bytes):
            raise InputError(f"{table.name}, line {line}: found a {type(value).__name__} where a text belongs.")
        value = "" if pd.isna(value) else str(value)
    if len(value) > MAX_TEXT_CHARACTERS:
        raise InputError(
            f"{table.name}, line {line}: a text of {len(value):,} characters, over the limit of "
            f"{MAX_TEXT_CHARACTERS:,}. Split it into sentences or paragraphs."
        )
    if not value.isascii() and UNDECODED.search(value):
        raise InputError(f"{table.name}, line {line}: half of a surrogate pair, as when an emoji is cut. Remove it.")
    return value.strip() if is_path else tidy(value)


def as_label(value: Any) -> str:
    """Empty if missing. 1 and 1.0 are one label, since a column with gaps turns whole numbers into floats."""
    if isinstance(value, str):
        return value.strip()
    import pandas as pd

    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def tidy(text: str) -> str:
    """No space at either end, one kind of line break, and one spelling of each accented letter."""
    return unicodedata.normalize("NFC", text.strip()).replace("\r\n", "\n").replace("\r", "\n")


def _store(table: Table, rows: Iterator[tuple[Any, ...]]) -> None:
    table._folder = tempfile.TemporaryDirectory(prefix="textvae-", ignore_cleanup_errors=True)
    table.file = str(Path(table._folder.name) / "table.arrow")
    with pa.OSFile(table.file, "wb") as file, pa.ipc.new_stream(file, SCHEMA) as writer:
        for chunk in chunked(rows, 4096):
            writer.write_batch(pa.record_batch(list(zip(*chunk, strict=True)), schema=SCHEMA))
            table._length += len(chunk)
