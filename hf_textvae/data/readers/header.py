"""Finding a table's header. Where a row could be either a header or data, the user is asked."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError

from .columns import certain_names, expected_names, fold, holds_prose

SAMPLE_LINES = 200
TITLE_ROWS = 20  # the header is looked for this far down
_FULL_STOPS = (".", "!", "。", "！", "।", "۔")

Row = tuple[int, list[str]]  # the line it starts on, and its cells


def filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def usual_width(rows: list[Row]) -> int:
    counts = Counter(len(cells) for _, cells in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def names_in(cells: list[str], names: set[str]) -> bool:
    return any(fold(cell) in names for cell in cells)


def header_of(path: Path, rows: list[Row], options: ReadOptions) -> Row:
    """With `no_header`, the columns' numbers at line 0."""
    if options.no_header:
        return 0, [str(index) for index in range(usual_width(rows))]
    return find_header(path, rows, options)


def column_keys(names: Iterable[str]) -> list[str]:
    """An empty or repeated name gets its column's number."""
    keys, seen = [], {""}
    for index, name in enumerate(names):
        keys.append(f"{name}.{index}" if name in seen else name)
        seen.add(name)
    return keys


def find_header(path: Path, rows: list[Row], options: ReadOptions) -> Row:
    """`rows` are the first rows of the file that are not blank."""
    width, named = usual_width(rows), []
    # Titles fill the first cell or two. An index column, as pandas writes it, leaves the first one empty.
    first = next(
        (index for index, (_, cells) in enumerate(rows[:TITLE_ROWS]) if len(cells) >= width and filled(cells[1:])), 0
    )
    for index, (line, cells) in enumerate(rows[: max(first + 1, len(rows) - 1)][:TITLE_ROWS]):  # the last row is data
        if names_in(cells, expected_names(options)):
            columns = _columns(rows[first:], cells)
            if _names_a_column(cells, columns, options) and not _is_data(cells, columns, index > first, options):
                named.append((line, cells))
                continue
        if filled(cells) >= width > 1 and any(map(_is_sentence, cells)):
            break  # data has begun
    line, cells = max(named, key=lambda row: filled(row[1][1:]), default=rows[first])
    if not named and (width == 1 or not _reads_as_header(cells, _columns(rows[first:], cells))):
        raise InputError(
            f"{path}, line {line}: this does not look like a header: {[cell[:40] for cell in cells]}. If the file has "
            "none, pass `no_header=True`. If it is the header, name the column with `text_column`."
        )
    return line, [cell.strip() for cell in cells]


def _columns(rows: list[Row], row: list[str]) -> list[list[str]]:
    """What the other rows have in the place of each cell of a row."""
    return [[cells[at].strip() for _, cells in rows if at < len(cells) and cells != row] for at in range(len(row))]


def _is_sentence(cell: str) -> bool:
    return len(cell.split()) > 4 or cell.strip().endswith(_FULL_STOPS)


def _is_data(cells: list[str], columns: list[list[str]], follows_a_row: bool, options: ReadOptions) -> bool:
    """Of a row with a usual name in it: "text" is also a kind of message, and a word that someone typed."""
    if len(cells) < 2 or names_in(cells, {fold(name) for name in options.named_columns.values()} - {"text"}):
        return False
    prose = [holds_prose(column) for column in columns]
    over_prose = names_in(
        [cell for cell, is_prose in zip(cells, prose, strict=True) if is_prose], expected_names(options)
    )
    pairs = [(cell.strip(), column) for cell, column in zip(cells, columns, strict=True) if cell.strip()]
    if over_prose or not any(prose):
        return follows_a_row and any(
            cell in column or (cell.isdigit() and _is_numbered(column)) for cell, column in pairs
        )
    return follows_a_row or any(
        cell in column or (" " in cell and cell.endswith(_FULL_STOPS)) for cell, column in pairs
    )


def _is_numbered(column: list[str]) -> bool:
    return sum(bool(re.search(r"\d", value)) for value in column) > len(column) / 2


def _names_a_column(cells: list[str], columns: list[list[str]], options: ReadOptions) -> bool:
    """A usual name counts only above the prose: "review" is also a class, and "Source" a label above the table."""
    if names_in(cells, certain_names(options)):
        return True
    prose = [cell for cell, column in zip(cells, columns, strict=True) if holds_prose(column)]
    return names_in(prose or cells, expected_names(options))


def _reads_as_header(cells: list[str], columns: list[list[str]]) -> bool:
    unlike_its_column = False
    for cell, column in zip(map(str.strip, cells), columns, strict=True):
        numbered = _is_numbered(column)
        if cell and (cell in column or _is_sentence(cell) or (numbered and re.search(r"\d", cell))):
            return False
        unlike_its_column |= numbered or len(set(column)) <= len(column) / 2
    # "Customer feedback" and "Great food" look alike, so such a row needs another column to vouch for it.
    return unlike_its_column or not any(holds_prose([cell]) for cell in cells)
