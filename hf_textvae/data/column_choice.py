"""Which column is the text, which the source and which the label, by the options and a table's first rows."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError

from .readers.columns import (
    DIALOGUE_NAMES,
    IMAGE_NAMES,
    SOURCE_NAMES,
    TARGET_NAMES,
    TEXT_NAMES,
    column_names,
    fold,
    holds_prose,
    holds_sentences,
    named_column,
    names_an_image,
    obvious_column,
)
from .readers.features import Picture

_REFERENCE_NAMES = (*TARGET_NAMES, "ref", "reference")


@dataclass
class Choice:
    text: str
    source: str | None = None
    label: str | None = None
    references: list[str] = field(default_factory=list)  # the numbered columns that `text` stands for
    has_images: bool = False


class Sample:
    """The first rows of the table called `name`."""

    def __init__(self, name: str, rows: list[dict[str, Any]]) -> None:
        self.name, self.rows = name, rows
        self.columns = column_names(rows)

    def choose(self, options: ReadOptions, paired: bool, expects_images: bool) -> Choice:
        numbered = self.numbered(options.source_column)
        text = options.text_column
        if text not in numbered:
            text = self._named(text, "text_column")
        source = self._named(options.source_column, "source_column")
        label = self._named(options.label_column, "label_column")
        if expects_images:
            source = source or self.image_column(by_name=True) or self._refuse("names the images", "source_column")
        elif paired:
            source = source or self._source(text, label) or self._refuse_unpaired()
        has_images = expects_images or bool(source and (self.holds_images(source) or fold(source) == "filename"))
        others = [column for column in self.columns if column not in (source, label)]
        if has_images:
            others = [column for column in others if not self._holds_numbers(column)]  # such as a caption's own number
            text = text or obvious_column(self.rows, others, TEXT_NAMES)
        if source:
            text = text or obvious_column(self.rows, others, (*TARGET_NAMES, "text")) or self._references(numbered)
        else:
            text = text or obvious_column(self.rows, others, TEXT_NAMES)
        text = text or self._refuse("is the text", "text_column")
        return Choice(text, source, label, numbered.get(text, []), has_images)

    def choose_source(self, options: ReadOptions) -> str:
        """What a captioner of texts would read, though the texts to write may be missing."""
        text = options.text_column and self._called([fold(options.text_column)])
        source = self._named(options.source_column, "source_column") or self._called([*SOURCE_NAMES, "filename"])
        source = source or obvious_column(self.rows, self.columns, SOURCE_NAMES) or self._source(text, None)
        return source or self._refuse("to read", "source_column")

    def choose_images(self, options: ReadOptions) -> str | None:
        return self._named(options.source_column, "source_column") or self.image_column()

    def image_column(self, by_name: bool = False) -> str | None:
        """`by_name` also admits a column that only its name vouches for, since files need no suffix."""
        embedded = [column for column in self.columns if self._holds_pictures(column)]
        named = [column for column in self.columns if self.holds_images(column)]
        for candidates in (embedded, named, self.columns if by_name else []):
            usual = [column for name in IMAGE_NAMES for column in candidates if fold(column) == name]
            if usual or len(candidates) == 1:
                return (usual or candidates)[0]
        return None

    def holds_images(self, column: str) -> bool:
        cells = [cell for cell in self._cells(column) if cell is not None and not (isinstance(cell, str) and not cell)]
        return self._holds_pictures(column) or 2 * sum(names_an_image(str(cell)) for cell in cells) > len(cells)

    def _source(self, text: str | None, label: str | None) -> str | None:
        """A table of text pairs may mention images too, and a table of images may say what `source` they are from."""
        usual, image = self._called(SOURCE_NAMES), self.image_column()
        file_name = self._called(["filename"])
        if file_name and self.holds_images(file_name):
            return image
        if usual and holds_prose(self._cells(usual)):
            return usual
        has_captions = any(fold(name) in ("caption", "captions") for name in [*self.columns, *self.numbered()])
        if image and (has_captions or self._holds_pictures(image)):
            return self._called(DIALOGUE_NAMES) or image
        return usual or self._called(DIALOGUE_NAMES) or self._source_by_content(text, label, image) or file_name

    def _source_by_content(self, text: str | None, label: str | None, image: str | None) -> str | None:
        numbered = self.numbered()
        text = text or self._called(TARGET_NAMES) or self._references(numbered)
        taken = [text, label, *numbered.get(text or "", [])]
        others = [column for column in self.columns if column not in taken and not self.holds_images(column)]
        prose = [column for column in others if holds_sentences(self._cells(column))]
        if image and len(prose) <= (0 if text else 1):
            return image
        filled = [column for column in self.columns if any(str(cell).strip() for cell in self._cells(column))]
        if filled == ["0", "1"] and all(map(self._holds_words, filled)):  # two sides, and no header
            return next(iter(others), None)
        if text and len(prose) == 1:
            return prose[0]
        return next((column for column in prose if text and fold(column) == "text"), None)

    def numbered(self, source: str | None = None) -> dict[str, list[str]]:
        """Columns such as summary1 and summary2, under their common name, unless a column has that."""
        groups = defaultdict(list)
        for column in sorted(self.columns):
            if column != source and (found := re.fullmatch(r"(\D+?)[\s_.-]*\d+", column)):
                groups[found[1]].append(column)
        return {name: group for name, group in groups.items() if group[1:] and not self._called([fold(name)])}

    def _references(self, numbered: dict[str, list[str]]) -> str | None:
        names = [name for name in numbered if fold(name) in _REFERENCE_NAMES]
        return names[0] if len(names) == 1 else None

    def _called(self, names: Collection[str]) -> str | None:
        return next((column for column in self.columns if fold(column) in names), None)

    def _named(self, name: str | None, option: str) -> str | None:
        return named_column(name, self.columns, f"`{option}`", self.name) if name else None

    def _cells(self, column: str) -> list[Any]:
        return [row.get(column) for row in self.rows]

    def _holds_pictures(self, column: str) -> bool:
        return any(isinstance(cell, Picture) for cell in self._cells(column))

    def _holds_numbers(self, column: str) -> bool:
        """Under a name that does not say that they are the texts, as they may be for pictures of meters."""
        return fold(column) not in (*TEXT_NAMES, "label") and all(
            str(cell).strip().isdigit() for cell in self._cells(column)
        )

    def _holds_words(self, column: str) -> bool:
        """And neither ids nor classes."""
        cells = self._cells(column)
        words = {cell for cell in cells if isinstance(cell, str) and not re.search(r"\d", cell)}
        return holds_sentences(cells) or 2 * len(words) > len(cells)

    def _refuse(self, role: str, option: str) -> str:
        examples = {column: str(self.rows[0].get(column))[:30] for column in self.columns if column.isdigit()}
        listing = ", ".join(repr(name) + (f" ({examples[name]})" if name in examples else "") for name in self.columns)
        raise InputError(f"It is not clear which column of {self.name} {role}. Give `{option}` one of: {listing}.")

    def _refuse_unpaired(self) -> str:
        listing = ", ".join(map(repr, self.columns))
        way_out = "Name the one to read with `source_column`" if self.columns[1:] else "Give it pairs, or images"
        raise InputError(f"A captioner needs a source for each text, and {self.name} has only: {listing}. {way_out}.")
