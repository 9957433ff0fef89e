"""Which of a table's columns hold what."""

import re
from typing import Any

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError
from hf_textvae_runtime.pictures import IMAGE_SUFFIXES

_POST_NAMES = ("review", "reviewtext", "comment", "message", "tweet", "utterance")
TEXT_NAMES = ("text", "texts", "sentence", "sentences", "content", "body", "caption", "captions", *_POST_NAMES)
TARGET_NAMES = ("target", "tgt", "summary", "summaries", "headline", "translation", "output", "caption", "captions")
SOURCE_NAMES = ("source", "src", "document", "article", "input")
DIALOGUE_NAMES = ("dialogue", "dialog", "conversation")
IMAGE_NAMES = ("filename", "image", "imagepath", "imagename", "file", "path")


def certain_names(options: ReadOptions) -> set[str]:
    """Folded names that mark a row as the header, whatever lies under them."""
    return {"text", "filename", *map(fold, options.named_columns.values())}


def expected_names(options: ReadOptions) -> set[str]:
    return {*TEXT_NAMES, *TARGET_NAMES, *SOURCE_NAMES, *certain_names(options)}


def fold(name: str) -> str:
    """Column names match whatever their letter case and spacing."""
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", name).casefold()


def column_names(sample: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for fields in sample for name in fields))


def cell_of(fields: dict[str, Any], column: str) -> Any:
    if column in fields:
        return fields[column]
    return next((value for name, value in fields.items() if fold(name) == fold(column)), None)


def image_name(cell: str) -> str:
    """Less the number that Flickr's files give each caption, as in dog.jpg#0."""
    return re.sub(r"#\d+$", "", cell.strip()).replace("\\", "/")


def names_an_image(cell: str) -> bool:
    name = image_name(cell)
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def named_column(name: str, columns: list[str], flag: str, where: str) -> str:
    matches = [name] if name in columns else [column for column in columns if fold(column) == fold(name)]
    if len(matches) != 1:
        raise InputError(f"{where} has no column {name!r}. Give {flag} one of: {', '.join(map(repr, columns))}.")
    return matches[0]


def obvious_column(sample: list[dict[str, Any]], columns: list[str], names: tuple[str, ...]) -> str | None:
    """The column with the usual name; failing that, the only one, or the only one with prose in it."""
    named = [column for column in columns if fold(column) in names]
    foremost = [column for column in named if fold(column) == names[0]]
    holds_text = holds_sentences if all(map(str.isdigit, columns)) else holds_prose
    prose = [column for column in columns if holds_text([fields.get(column) for fields in sample])]
    # A `review` of stars beside a column of prose is not the text.
    named = list(filter(set(prose).__contains__, named)) if prose else named
    return next((found[0] for found in (foremost, named, columns, prose) if len(found) == 1), None)


def holds_prose(values: list[Any]) -> bool:
    values = [value[0] if isinstance(value, list) and value else value for value in values]
    texts = [value.strip()[:100] for value in values if isinstance(value, str) and value.strip()]
    # Two words, or a run of a script that is written without spaces.
    worded = sum(bool(re.search(r"[^\W\d]\S*\s+\S*[^\W\d]|[\u0e00-\u0eff\u3040-\u9fff]{4}", text)) for text in texts)
    return worded > len(texts) / 2


def holds_sentences(values: list[Any]) -> bool:
    """Or else prose. Phrase books are sorted by length, and begin with "Go." and "Hi!"."""
    ended = sum(isinstance(value, str) and bool(re.search(r"[^\W\d] ?[.!?。！？]\s*$", value)) for value in values)
    return 2 * ended > len(values) or holds_prose(values)
