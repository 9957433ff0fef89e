"""The column types of `datasets`, wherever they turn up: ClassLabel, Translation and Image."""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from PIL import Image

from hf_textvae_runtime.pictures import open_picture


@dataclass
class Picture:
    """One that is held in a cell."""

    content: bytes | Image.Image
    name: str | None = None

    def __str__(self) -> str:
        return self.name or ""

    def as_bytes(self) -> bytes:
        if isinstance(self.content, bytes):
            return self.content
        open_picture(self.content).save(file := io.BytesIO(), "PNG", compress_level=1)
        return file.getvalue()


def with_class_names(rows: Iterable[dict[str, Any]], features: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """`features` are as `Features.to_dict` writes them. A number that has no name, such as -1, is no label."""
    names = {
        column: dict(enumerate(feature["names"]))
        for column, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and feature.get("names")
    }
    for row in rows:
        for column in names.keys() & row.keys():
            row[column] = names[column].get(-1 if row[column] is None else int(row[column]))
        yield row


def unpacked(fields: dict[str, Any]) -> dict[str, Any]:
    """A row with a column for each language of a translation, and each image as a `Picture` or a path."""
    plain: dict[str, Any] = {}
    for column, cell in fields.items():
        if isinstance(cell, Image.Image):
            plain[column] = Picture(cell)
        elif not isinstance(cell, dict):
            plain[column] = cell
        elif cell.keys() == {"bytes", "path"}:
            plain[column] = Picture(cell["bytes"], cell["path"]) if isinstance(cell["bytes"], bytes) else cell["path"]
        elif column == "translation" and not fields.keys() & cell.keys() - {column}:
            plain |= _by_language(cell)
        else:
            plain[column] = cell
    return plain


def _by_language(cell: dict[str, Any]) -> dict[str, Any]:
    if cell.keys() != {"language", "translation"} or isinstance(cell["language"], str | None):
        return cell
    texts = defaultdict(list)  # of TranslationVariableLanguages
    for language, text in zip(cell["language"], cell["translation"], strict=True):
        texts[language].append(text)
    return {language: own if own[1:] else own[0] for language, own in texts.items()}
