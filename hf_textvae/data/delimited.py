"""CSV and TSV as people save them. The `csv` module parses; this finds the separator and the header."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from ..modeling.errors import InputError
from .columns import TEXT_NAMES, ReadOptions, fold
from .lines import MAX_ROW_CHARACTERS, Record, read_lines

SAMPLE_LINES = 200
TITLE_ROWS = 20  # the header is looked for this far down
ONE_COLUMN = "\x1f"  # a separator that no text holds

Row = tuple[int, list[str]]  # the line it starts on, and its cells


def read_delimited(path: Path, options: ReadOptions, usual_separator: str) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    head = list(islice(read_lines(path, options.encoding), SAMPLE_LINES))
    declared = re.match(r'"?sep=(.)', head[0], re.IGNORECASE) if head else None
    skip = int(declared is not None)
    separator = declared[1] if declared else _find_separator(head, usual_separator, options)
    bare = "\t" in (separator, usual_separator) and _quotes_are_text(path, options.encoding, separator)
    sample = _sample(head[skip:], separator, bare, skip)
    if not sample:
        return
    if options.no_header:
        header_line, names = 0, [str(index) for index in range(_usual_width(sample))]
    else:
        header_line, names = _find_header(path, sample, options)
    keys = [name if name and name not in names[:index] else f"{name}.{index}" for index, name in enumerate(names)]
    needed = max(index + 1 for index, name in enumerate(names) if name)

    for line, cells in _parse(path, islice(read_lines(path, options.encoding), skip, None), separator, bare, skip):
        if line == header_line:
            continue
        if not _filled(cells):
            yield line, "blank"
        elif line < header_line:
            yield line, "above the header"
        elif len(cells) < needed or _filled(cells[len(names) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells where the table has {len(names)}. "
                "Mend the row; a text that holds the separator needs double quotes around it."
            )
        elif header_line and needed > 1 and [cell.strip() for cell in cells] == names:
            yield line, "repeats the header"
        else:
            yield line, dict(zip(keys, cells, strict=False))


def _parse(
    path: Path | None, lines: Iterable[str], separator: str, bare: bool, skipped: int, strict: bool = True
) -> Iterator[Row]:
    quoting = csv.QUOTE_NONE if bare else csv.QUOTE_MINIMAL
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, strict=strict, skipinitialspace=True)  # type: ignore[arg-type]
    line = skipped + 1
    try:
        for cells in reader:
            yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quote is left open or stands alone ({error}). "
            'Put the whole text in double quotes, and write "" for a quote inside it.'
        ) from error


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _sample(lines: list[str], separator: str, bare: bool = False, skipped: int = 0) -> list[Row]:
    return [row for row in _parse(None, lines, separator, bare, skipped, strict=False) if _filled(row[1])]


def _usual_width(rows: list[Row]) -> int:
    counts = Counter(len(cells) for _, cells in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _find_separator(head: list[str], usual: str, options: ReadOptions) -> str:
    """The separator under which the rows form a table. Commas in a single column of prose do not."""
    names = options.expected_names()

    def merit(separator: str) -> tuple[bool, float] | None:
        rows = _sample(head, separator, bare=separator == "\t") or [(0, [])]
        named = any(len(cells) > 1 and _names_in(cells, names) for _, cells in rows[:TITLE_ROWS])
        rows = _sample(head, separator) if named else rows
        width = _usual_width(rows)
        share = sum(len(cells) == width for _, cells in rows) / len(rows)
        if not options.no_header and len(rows[0][1]) == 1 and fold(rows[0][1][0]) in TEXT_NAMES:
            return (named, share) if named and width > 1 and share > 0.9 else None
        return (named, share) if named or (width > 1 and share > (0.5 if len(rows[0][1]) == width else 0.75)) else None

    merits = {separator: found for separator in dict.fromkeys(usual + ",;\t|") if (found := merit(separator))}
    return max(merits, key=merits.__getitem__, default=ONE_COLUMN)


def _quotes_are_text(path: Path, encoding: str, separator: str) -> bool:
    """Spreadsheets quote the cells of a TSV; scripts write quotes as they come."""
    widths: Counter[int] = Counter()
    stray = False
    for line in read_lines(path, encoding):
        cells = line.rstrip("\r\n").split(separator)
        if _filled(cells) and (widths or len(cells) > 1):  # titles aside
            widths[len(cells)] += 1
        if '"' in line and not stray:
            stray = any('"' in cell and not re.fullmatch(r'"[^"]*(?:""[^"]*)*"', cell.strip()) for cell in cells)
    if not stray or len(widths) == 1:  # a quoted line break would have made the widths differ
        return stray
    try:
        for _ in _parse(path, read_lines(path, encoding), separator, False, 0):
            pass
    except InputError:
        return True
    return False


def _names_in(cells: list[str], names: set[str]) -> bool:
    return any(fold(cell) in names for cell in cells)


def _find_header(path: Path, rows: list[Row], options: ReadOptions) -> tuple[int, list[str]]:
    width, names = _usual_width(rows), options.expected_names()
    top = [row for row in rows[:TITLE_ROWS] if _filled(row[1]) > 1] or rows[:TITLE_ROWS]
    first = next((row for row in top if len(row[1]) >= width), top[0])
    # A row of data can hold the word "review" too, but it does not read like a header otherwise.
    named = (row for row in top if _names_in(row[1], names) and _reads_as_header(row, rows, names))
    line, cells = next(named, first)
    if not _reads_as_header((line, cells), rows, names) or (width == 1 and not _names_in(cells, names)):
        raise InputError(
            f"{path}, line {line}: this does not look like a header: {[cell[:40] for cell in cells]}. If the file has "
            "none, pass --no-header. If it is the header, name the column with --text-column."
        )
    return line, [cell.strip() for cell in cells]


def _reads_as_header(row: Row, rows: list[Row], names: set[str]) -> bool:
    line, cells = row
    if _names_in(cells, names) and line == rows[0][0]:
        return True
    below = [other for other_line, other in rows if other_line > line and other != cells]
    for index, cell in enumerate(cell.strip() for cell in cells):
        if cell and fold(cell) not in names:
            recurs = any(other[index : index + 1] == [cells[index]] for other in below)
            if recurs or len(cell.split()) > 4 or cell.endswith((".", "!")) or re.fullmatch(r"[-+\d.,:/ ]+", cell):
                return False
    return True
