"""The one reader: any form of data becomes a table of texts on disk, with an account of what was skipped."""

import json
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd

from hf_textvae_options import ReadOptions

from ..modeling.errors import InputError
from .dataset import chunked_texts
from .labels import NO_LABEL, as_label, class_names
from .personal import redact
from .readers.columns import SOURCE_NAMES, TARGET_NAMES, TEXT_NAMES, column_names, fold, named_column, obvious_column
from .readers.formats import read_file
from .readers.image_folder import coco_captions, images_in, is_image_name, read_image_folder
from .readers.lines import BLANK_ROW, EMPTY_ROW, UNDECODED, Record, checked_lines, text_records
from .readers.objects import IN_MEMORY, read_objects
from .readers.splits import choose_split
from .storage import RowStore

MAX_TEXT_CHARACTERS = 100_000
STANDARD_INPUT = "Standard input"
SAMPLE_ROWS = 200  # from which the columns are chosen


class Skipped(Counter[str]):
    """The rows left out, by reason."""

    def __init__(self) -> None:
        super().__init__()
        self.first_lines: dict[str, int] = {}
        self.first_gap: int | None = None  # the line of a blank row that other rows follow

    def add(self, reason: str, line: int) -> None:
        self[reason] += 1
        self.first_lines.setdefault(reason, line)

    def sift(self, records: Iterator[Record]) -> Iterator[tuple[int, dict[str, Any]]]:
        """Count the records that are no rows, and pass on the others."""
        for line, fields in records:
            if isinstance(fields, str) or not fields:
                self.add(str(fields or "without a text"), line)
            else:
                self.first_gap = self.first_lines.get(BLANK_ROW)
                yield line, fields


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
    skipped: Skipped = field(default_factory=Skipped)
    uncaptioned: list[str] = field(default_factory=list)
    store: RowStore = field(default_factory=RowStore)

    def __len__(self) -> int:
        return self.store.length

    def values(self, column: str, rows: np.ndarray | None = None) -> Iterator[Any]:
        """A column's values, at `rows` if given, which must rise."""
        return self.store.values(column, rows)

    def labels(self, rows: np.ndarray | None = None) -> list[str]:
        """The class of each of those rows; empty for a row that has none."""
        names = class_names(label or NO_LABEL for label in self.values("label"))
        return [names[label or NO_LABEL] for label in self.values("label", rows)]

    @property
    def key_column(self) -> str:
        """What a row is known by, when rows are held out and when training rows are recognised."""
        return "source" if self.source_column else "text"

    @property
    def tokenized_columns(self) -> list[str]:
        return ["text", "source"] if self.source_column and not self.has_images else ["text"]

    def readable_rows(self, rows: np.ndarray) -> Iterator[str]:
        """All that a model could learn of each row, as one string."""
        columns = [*self.tokenized_columns, *(["label"] if self.label_column else [])]
        for cells in zip(*(self.values(column, rows) for column in columns), strict=True):
            yield "\n".join(filter(None, cells))

    def require_every_row(self, by_position: bool = True) -> None:
        """For results that must line up with the user's rows. If only `by_position`, blank rows and lists count too."""
        first = self.skipped.first_lines
        gaps = [first.get("without a text"), *([self.skipped.first_gap, first.get(EMPTY_ROW)] if by_position else [])]
        if line := min(filter(None, gaps), default=None):
            raise InputError(
                f"{self.name}, line {line}: no text under {self.text_column!r}. Fill it in, "
                "or pass `skip_bad=True` to leave such rows out."
            )
        if by_position and len(self) > self.rows_kept:
            line = next(line for line, following in pairwise(self.values("line")) if line == following)
            raise InputError(
                f"{self.name}, line {line}: a list of texts, so the results would not line up with the rows. "
                "Give one text a row, or pass `skip_bad=True` for a result for each text."
            )

    def row_fields(self) -> Iterator[dict[str, Any]]:
        return map(json.loads, self.values("row"))

    def skipped_note(self) -> str:
        return "; ".join(
            f"{count:,} {why} (first at line {self.skipped.first_lines[why]})" for why, count in self.skipped.items()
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
    records: Iterator[Record]
    if is_paths:
        name, records = str(part[0]), chain.from_iterable(read_file(path, options) for path in part)
    elif part is sys.stdin:
        name, records = STANDARD_INPUT, text_records(checked_lines(part, STANDARD_INPUT))
    else:
        name, records = IN_MEMORY, read_objects(part, IN_MEMORY)
    if is_folder := is_paths and _holds_images(part[0], options, paired):
        records = read_image_folder(part[0], options, usual.get("text_column"))
        options, paired = replace(options, text_column="captions", source_column="source", label_column=None), True

    skipped = Skipped()
    rows = skipped.sift(records)
    head = list(islice(rows, SAMPLE_ROWS))
    sample = [fields for _, fields in head]
    if not sample:
        raise InputError(f"{name} is empty. Give it one text a line, or a table with a column of texts.")
    taken = {fold(options.text_column or ""), fold(options.source_column or "")}
    present = {fold(column) for column in column_names(sample)} - taken
    options = replace(options, **{option: column for option, column in usual.items() if fold(column) in present})  # type: ignore[arg-type]
    table = _choose_sources(name, sample, options) if sources_only else _choose_columns(name, sample, options, paired)
    table.has_images |= is_folder
    table.skipped = skipped
    for chunk in chunked_texts(_rows(table, chain(head, rows), keep_rows, options.redact), 4096, _characters):
        table.store.append(chunk)
    if not len(table):
        raise InputError(f"{name} has no text under {table.text_column!r}. Name another column with `text_column`.")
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
        raise InputError(f"It is not clear which column of {name} to read. Give `source_column` one of: {listing}.")
    return Table(name, columns, named_column(wanted, columns, "`source_column`", name))


def _choose_columns(name: str, sample: list[dict[str, Any]], options: ReadOptions, paired: bool) -> Table:
    columns = column_names(sample)
    given = {"`text_column`": options.text_column, "`source_column`": options.source_column}
    text, source = (wanted and named_column(wanted, columns, flag, name) for flag, wanted in given.items())
    label = options.label_column and named_column(options.label_column, columns, "`label_column`", name)
    listing = ", ".join(map(repr, columns))
    if paired and not source:
        source = next((column for column in columns if fold(column) in (*SOURCE_NAMES, "filename")), None)
        if source is None:
            way_out = "Name the one to read with `source_column`" if columns[1:] else "Give it pairs, or images"
            raise InputError(f"A captioner needs a source for each text, and {name} has only: {listing}. {way_out}.")
    others = [column for column in columns if column not in (source, label)]
    text = text or obvious_column(sample, others, (*TARGET_NAMES, "text") if source else TEXT_NAMES)
    if text is None:
        raise InputError(f"It is not clear which column of {name} is the text. Give `text_column` one of: {listing}.")
    images = sum(is_image_name(str(fields.get(source))) for fields in sample) if source else 0
    return Table(name, columns, text, source or None, label or None, has_images=2 * images > len(sample))


def _rows(
    table: Table, records: Iterator[tuple[int, dict[str, Any]]], keep_rows: bool, redacts: bool
) -> Iterator[tuple[Any, ...]]:
    """In the order of the store's columns."""
    columns = dict.fromkeys(table.columns)
    for line, fields in records:
        cell = _cell(fields, table.text_column)
        items = cell if isinstance(cell, list | np.ndarray) else [cell]
        texts = [text for item in items if (text := _as_text(item, table, line))]
        source = table.source_column and _as_text(_cell(fields, table.source_column), table, line, table.has_images)
        if table.source_column and not source:
            table.skipped.add("without a source", line)
        elif not texts:
            table.skipped.add("without a text", line)
            if table.has_images and source:
                table.uncaptioned.append(source)
        else:
            label = table.label_column and _as_text(as_label(_cell(fields, table.label_column)), table, line)
            if redacts:
                texts, label = [redact(text) for text in texts], label and redact(label)
                source = redact(source) if source and not table.has_images else source
            table.rows_kept += 1
            row = json.dumps(fields, default=str) if keep_rows else None
            columns |= dict.fromkeys(fields if keep_rows else ())
            yield from ((line, text, source, label or None, row) for text in texts)
    table.columns = list(columns)


def _characters(row: tuple[Any, ...]) -> int:
    _, text, source, _, whole_row = row
    return len(text) + len(source or "") + len(whole_row or "")


def _cell(fields: dict[str, Any], column: str) -> Any:
    if column in fields:
        return fields[column]
    return next((value for name, value in fields.items() if fold(name) == fold(column)), None)


def _as_text(value: Any, table: Table, line: int, is_path: bool = False) -> str:
    if not isinstance(value, str):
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


def tidy(text: str) -> str:
    """No space at either end, one kind of line break, and one spelling of each accented letter."""
    return unicodedata.normalize("NFC", text.strip()).replace("\r\n", "\n").replace("\r", "\n")
