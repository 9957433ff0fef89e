"""The one reader: any form of data becomes a table of texts on disk, with an account of what was skipped."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.batching import chunked_texts
from hf_textvae_runtime.errors import InputError
from hf_textvae_runtime.inputs import tidy
from hf_textvae_runtime.pictures import PackedPicture

from .column_choice import Sample
from .image_rows import ImageRow, locate_images, unlisted_images
from .labels import NO_LABEL, as_label, class_names
from .personal import redact
from .readers.columns import cell_of, fold
from .readers.features import Picture, unpacked
from .readers.lines import BLANK_ROW, EMPTY_ROW, MAX_TEXT_CHARACTERS, UNDECODED, Record
from .readers.opening import open_data
from .readers.part import Part
from .spans import sentence_spans
from .storage import RowStore

SAMPLE_ROWS = 200  # from which the columns are chosen
SAMPLE_PICTURES = 20  # in cells, where each may take megabytes

type Rows = Iterator[tuple[int, dict[str, Any]]]  # with their line numbers
type Entry = tuple[int, Any, list[Any], dict[str, Any]]  # a line number, the source, the texts and all fields


class Skipped(Counter[str]):
    """The rows left out, by reason."""

    def __init__(self) -> None:
        super().__init__()
        self.first_lines: dict[str, int] = {}
        self.first_gap: int | None = None  # the line of a blank row that other rows follow

    def add(self, reason: str, line: int) -> None:
        self[reason] += 1
        self.first_lines.setdefault(reason, line)

    def sift(self, records: Iterator[Record]) -> Rows:
        """Count the records that are no rows, and pass on the others."""
        for line, fields in records:
            if isinstance(fields, str) or not fields:
                self.add(str(fields or "without a text"), line)
            else:
                self.first_gap = self.first_lines.get(BLANK_ROW)
                yield line, unpacked(fields)


@dataclass
class Table:
    """One row for each text; a cell with a list of texts gives several. `row` holds the user's whole row as JSON."""

    name: str
    columns: list[str]
    text_column: str
    source_column: str | None = None
    label_column: str | None = None
    reference_columns: list[str] = field(default_factory=list)  # the numbered ones that `text_column` stands for
    has_images: bool = False  # sources are paths, or `PackedPicture`s
    packed_pictures: dict[str, PackedPicture] = field(default_factory=dict)
    rows_kept: int = 0
    skipped: Skipped = field(default_factory=Skipped)
    uncaptioned: list[str] = field(default_factory=list)
    store: RowStore = field(default_factory=RowStore)

    def __len__(self) -> int:
        return self.store.length

    def values(self, column: str, rows: np.ndarray | None = None) -> Iterator[Any]:
        """A column's values, at `rows` if given, which must rise."""
        values = self.store.values(column, rows)
        if column == "source" and self.packed_pictures:
            return (self.packed_pictures.get(value, value) for value in values)
        return values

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
    part, sample, rows, skipped = _open_rows(data, options, split, paired)
    options = replace(options, **_present(usual_columns or {}, options, sample) | part.columns)  # type: ignore[arg-type]
    expects_images = part.image_folder is not None
    if sources_only:
        source = sample.choose_source(options)
        table = Table(part.name, sample.columns, source, has_images=expects_images or sample.holds_images(source))
    else:
        choice = sample.choose(options, paired, expects_images)
        roles = (choice.text, choice.source, choice.label, choice.references)
        table = Table(part.name, sample.columns, *roles, has_images=choice.has_images)
    if options.split_sentences and (table.source_column or table.has_images):
        raise InputError("A pair cannot be divided into sentences. Leave out `split_sentences`.")
    table.skipped = skipped
    if table.has_images and table.source_column:
        entries = _image_entries(table, rows, part, options)
    else:
        entries = _text_entries(table, rows)
    for chunk in chunked_texts(_rows(table, entries, keep_rows, options), 4096, _characters):
        table.store.append(chunk)
    if not len(table):
        raise InputError(
            f"{table.name} has no text under {table.text_column!r}. Name another column with `text_column`."
        )
    return table


def read_images(data: Any, options: ReadOptions, split: str) -> tuple[str, list[ImageRow]]:
    """The name of a split, and the image of each of its rows, whether or not it has captions."""
    part, sample, rows, _ = _open_rows(data, options, split, paired=False)
    column = sample.choose_images(options)
    if column is None or not sample.holds_images(column):
        raise InputError(f"This model reads images, not text, and {part.name} holds text.")
    return part.name, locate_images(rows, column, part, options)


def _open_rows(data: Any, options: ReadOptions, split: str, paired: bool) -> tuple[Part, Sample, Rows, Skipped]:
    opened = open_data(data, options, paired)
    if options.split and not opened.splits:
        raise InputError(f"{opened.name} has no splits. Leave out `split`.")
    part, skipped = opened.part(options.split or split), Skipped()
    rows, head, pictures = skipped.sift(part.read()), [], 0
    for line, fields in rows:
        head.append((line, fields))
        pictures += any(isinstance(cell, Picture) for cell in fields.values())
        if len(head) == SAMPLE_ROWS or pictures == SAMPLE_PICTURES:
            break
    if not head:
        raise InputError(f"{part.name} is empty. Give it one text a line, or a table with a column of texts.")
    return part, Sample(part.name, [fields for _, fields in head]), chain(head, rows), skipped


def _present(usual_columns: dict[str, str], options: ReadOptions, sample: Sample) -> dict[str, str]:
    """The usual columns that the data has, and that the options leave open."""
    taken = {fold(options.text_column or ""), fold(options.source_column or "")}
    present = {fold(column) for column in [*sample.columns, *sample.numbered()]} - taken
    return {
        option: column
        for option, column in usual_columns.items()
        if getattr(options, option) is None and fold(column) in present
    }


def _texts_in(fields: dict[str, Any], table: Table) -> list[Any]:
    if table.reference_columns:
        return [fields.get(column) for column in table.reference_columns]
    cell = cell_of(fields, table.text_column)
    return list(cell) if isinstance(cell, list | np.ndarray) else [cell]


def _text_entries(table: Table, rows: Rows) -> Iterator[Entry]:
    for line, fields in rows:
        source = table.source_column and _as_text(cell_of(fields, table.source_column), table, line)
        yield line, source, _texts_in(fields, table), fields


def _image_entries(table: Table, rows: Rows, part: Part, options: ReadOptions) -> Iterable[Entry]:
    """One for each image, with the captions of all its rows."""
    located = locate_images(rows, str(table.source_column), part, options)
    entries: dict[str | int, Entry] = {}
    for position, (line, image, fields) in enumerate(located):
        _, _, captions, _ = entries.setdefault(image or position, (line, image, [], fields))
        captions += _texts_in(fields, table)
        if isinstance(image, PackedPicture):
            table.packed_pictures[image] = image
    unlisted = enumerate(unlisted_images(located, part, options), len(located) + 1)
    return [*entries.values(), *((number, image, [], {}) for number, image in unlisted)]


def _rows(table: Table, entries: Iterable[Entry], keep_rows: bool, options: ReadOptions) -> Iterator[tuple[Any, ...]]:
    """In the order of the store's columns."""
    columns = dict.fromkeys(table.columns)
    for line, source, items, fields in entries:
        texts = [text for item in items if (text := _as_text(item, table, line))]
        if table.source_column and not source:
            table.skipped.add("without a source", line)
        elif not texts:
            table.skipped.add("without a text", line)
            if table.has_images and source:
                table.uncaptioned.append(source)
        else:
            label = table.label_column and _as_text(as_label(cell_of(fields, table.label_column)), table, line)
            if options.redact:
                texts, label = [redact(text) for text in texts], label and redact(label)
                source = redact(source) if source and not table.has_images else source
            if options.split_sentences:
                texts = [text[start:end] for text in texts for start, end in sentence_spans(text)]
            table.rows_kept += 1
            row = json.dumps(fields, default=str) if keep_rows else None
            columns |= dict.fromkeys(fields if keep_rows else ())
            yield from ((line, text, source, label or None, row) for text in texts)
    table.columns = list(columns)


def _characters(row: tuple[Any, ...]) -> int:
    _, text, source, _, whole_row = row
    return len(text) + len(source or "") + len(whole_row or "")


def _as_text(value: Any, table: Table, line: int) -> str:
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
    return tidy(value)
