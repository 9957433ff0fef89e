"""Telling a quoted line break from rows that lie between two stray quotes. To a CSV parser they are the same."""

import re
from itertools import pairwise, zip_longest

_NUMBER = re.compile(r"[\d\W]*\d")  # an id, a date or a score
_INCHES = re.compile(r"\b\d\d?$")
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u9fff]")


def may_be_rows(text: str, is_tsv: bool, other_quoted_lines: int) -> bool:
    """In a file of one column. Scripts seldom quote a TSV; the longer the text, the more quoting must vouch for it."""
    breaks = len(re.findall(r"[\r\n]+", text.strip()))
    return breaks > 50 * other_quoted_lines and (is_tsv or breaks >= 20 or bool(_INCHES.search(text[-3:])))


class RowShape:
    """What the rows of a table of several columns look like, by its first lines and the rows in them."""

    def __init__(self, head: list[str], rows: list[list[str]], separator: str) -> None:
        is_spaced = all(f"{separator} " in line for line in head if separator in line)
        # In prose, a comma is followed by a space or by thousands.
        self.split = re.compile(re.escape(separator) + ("" if is_spaced else r"(?! |\d{3}[ .])")).split
        self.values = [set(column) for column in zip_longest(*rows, fillvalue="")]
        self.kinds = [set(map(_kind, values)) for values in self.values]
        self.is_classes = [10 * len(values) <= len(rows) for values in self.values]

    def swallows_rows(self, cells: list[str]) -> bool:
        return any(self._holds_rows(cells, place) for place, cell in enumerate(cells) if "\n" in cell or "\r" in cell)

    def _holds_rows(self, cells: list[str], place: int) -> bool:
        """Whether most line breaks in a cell come between the end of one row and the start of another."""
        rows = [self.split(line) for line in re.split(r"[\r\n]+", cells[place].strip())]
        rows[0][:0], width, like_rows = cells[:place], len(cells), 0
        rows[-1] += cells[place + 1 :]
        for upper, lower in pairwise(rows):
            if min(len(upper), len(lower)) < width or not lower[place].strip():
                continue
            others = {
                at: (lower[at] if at < place else upper[at - width]).strip() for at in range(width) if at != place
            }
            is_exact = len(upper) == len(lower) == len(rows[0]) == len(rows[-1]) == width
            fits = [self._fits(piece, cells[at], at, is_exact, len(rows)) for at, piece in others.items() if piece]
            like_rows += bool(fits) and all(fits)
        return 2 * like_rows > len(rows) - 1

    def _fits(self, piece: str, cell: str, at: int, is_exact: bool, lines: int) -> bool:
        """A known value or a number fits its column. Other words do only if no separator is left over."""
        if piece == cell or at >= len(self.values) or piece in self.values[at]:
            return True
        could_be_new = _kind(piece) == "number" or (is_exact and (lines > 10 or not self.is_classes[at]))
        return could_be_new and _kind(piece) in (_kind(cell), *self.kinds[at])


def _kind(cell: str) -> str:
    if not cell or _NUMBER.fullmatch(cell[:40]):
        return cell and "number"
    return "unspaced" if _UNSPACED.search(cell) else "prose" if cell.count(" ") > 3 else "words"
