"""Telling a quoted line break from rows that lie between two stray quotes. To a CSV parser they are the same."""

import re
from collections.abc import Iterable

_NUMBER = re.compile(r"[\d\W]*\d")  # an id, a date or a score
_AMOUNT = re.compile(r"\d{1,3},\d{3}\b")
_SENTENCE_END = re.compile(r"[.!?。！？؟।]\W?$")


def swallows_rows(cells: list[str], separator: str) -> bool:
    """Whether the lines inside a cell each read as a whole row like this one."""
    for place, cell in enumerate(cells):
        if len(lines := re.split(r"[\r\n]+", cell.strip())) < 2:
            continue
        lines[1:] = ["" if _AMOUNT.match(line) else line for line in lines[1:]]
        lines[0] = separator.join([*cells[:place], lines[0]])
        lines[-1] = separator.join([lines[-1], *cells[place + 1 :]])
        like_rows = sum(_is_like(line.split(separator), cells, place) for line in lines)
        if like_rows >= max(2, 0.6 * len(lines)):
            return True
    return False


def _is_like(parts: list[str], cells: list[str], place: int) -> bool:
    """`parts` are a line's pieces, and the text is at `place` among the row's `cells`."""
    if len(parts) < len(cells):
        return False
    after = len(parts) - (len(cells) - place - 1)  # the text may hold the separator too
    others = zip([*parts[:place], *parts[after:]], [*cells[:place], *cells[place + 1 :]], strict=True)
    alike = all(_kind(part) == _kind(cell) for part, cell in others)
    return alike and not parts[place].startswith(" ")  # a comma in prose is followed by a space


def _kind(cell: str) -> str:
    if _NUMBER.fullmatch(cell[:40]):
        return "number"
    return "spaced" if cell.startswith(" ") else "prose" if " " in cell else "word"


def may_be_rows(text: str, is_tsv: bool) -> bool:
    """In a file of one column. Scripts seldom quote a TSV; in a CSV it takes several whole sentences to raise doubt."""
    lines = re.split(r"\r\n|[\r\n]", text.strip())
    return len(lines) > 1 if is_tsv else len(lines) > 2 and all(map(_SENTENCE_END.search, lines))


def shows_quoting(lines: Iterable[str]) -> bool:
    """Whether a file of one column was plainly written with quoting.

    It was if it doubles a quote, has a whole line in quotes, quotes several texts, or has two kinds of line end.
    """
    quotes, line_ends = 0, set()
    for line in lines:
        text = line.rstrip("\r\n")
        if '""' in text or re.fullmatch(r'"[^"]*"', text):
            return True
        quotes += text.startswith('"')
        line_ends.add(line[len(text) :])
    return quotes > 1 or len(line_ends - {""}) > 1
