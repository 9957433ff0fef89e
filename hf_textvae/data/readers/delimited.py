"""CSV and TSV as people save them. The `csv` module parses; this finds the dialect."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import islice, takewhile
from pathlib import Path

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError

from ..cells import from_cell
from .columns import expected_names
from .header import SAMPLE_LINES, TITLE_ROWS, Row, column_keys, filled, header_of, names_in, usual_width
from .lines import BLANK_LINE, BLANK_ROW, EMPTY_ROW, MAX_ROW_CHARACTERS, Record, read_lines
from .stray_quotes import RowShape, may_be_rows

ONE_COLUMN = "\x1f"  # a separator that no text holds


def read_delimited(
    path: Path, options: ReadOptions, usual_separator: str, is_certain: bool = False
) -> Iterator[Record]:
    """The file may have another separator than the usual one, unless that `is_certain`."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    lines = partial(read_lines, path, options.encoding)
    skip = sum(1 for _ in takewhile(str.isspace, lines()))
    yield from ((line, BLANK_LINE) for line in range(1, skip + 1))
    head = list(islice(lines(), skip, skip + SAMPLE_LINES))
    declared = re.match(r'"?sep=(.)', head[0], re.IGNORECASE) if head else None
    if declared:
        skip, head = skip + 1, head[1:]
        separator = declared[1]
    else:
        separator = usual_separator if is_certain else _find_separator(head, usual_separator, options)
    bare = "\t" in (separator, usual_separator) and _quotes_are_text(path, options.encoding, separator)
    sample = _sample(head, separator, bare, skip)
    if not sample:
        return
    header_line, names = header_of(path, sample, options)
    keys = column_keys(map(from_cell, names))
    needed = max(index + 1 for index, name in enumerate(names) if name)
    shape = RowShape(head, [cells for line, cells in sample if line > header_line], separator)
    quoted_lines = cache(lambda: sum(text.startswith('"') or '""' in text for text in lines()))
    quotes_header = header_line and re.match(r'"[^"]*"', head[header_line - skip - 1])

    def holds_rows(cells: list[str], whole: str) -> bool:
        if quotes_header or (last.endswith("\r\n") and "\r\n" not in whole):  # as only a CSV writer saves it
            return False
        is_tsv = usual_separator == "\t"
        return shape.swallows_rows(cells) if cells[1:] else may_be_rows(whole, is_tsv, quoted_lines() - 1)

    last = ""  # the line on which a row ends
    for line, cells in _parse(path, (last := text for text in islice(lines(), skip, None)), separator, bare, skip):
        if line == header_line:
            continue
        whole = "".join(cells)
        if not whole.strip():
            is_row = line > header_line and len(cells) >= (needed if needed > 1 else 0)
            yield line, (EMPTY_ROW if '"' in last else BLANK_ROW) if is_row else BLANK_LINE
        elif line < header_line:
            yield line, "above the header"
        elif len(cells) < needed or filled(cells[len(names) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells where the table has {len(names)}. "
                "Mend the row; a text that holds the separator needs double quotes around it."
            )
        elif header_line and needed > 1 and [cell.strip() for cell in cells] == names:
            yield line, "repeats the header"
        elif ("\n" in whole or "\r" in whole) and holds_rows(cells, whole):
            raise InputError(
                f"{path}, line {line}: a quote opens here and closes lines later, around what look like other rows. "
                'If it is part of the text, put the text in double quotes and write "" for it. If those lines are one '
                "text, put the header's names in double quotes, and all quotes will be taken as written."
            )
        else:
            yield line, dict(zip(keys, map(from_cell, cells) if "'" in whole else cells, strict=False))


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


def _sample(lines: list[str], separator: str, bare: bool = False, skipped: int = 0) -> list[Row]:
    return [row for row in _parse(None, lines, separator, bare, skipped, strict=False) if filled(row[1])]


def _find_separator(head: list[str], usual: str, options: ReadOptions) -> str:
    """The separator under which the rows form a table. Commas in a single column of prose do not."""
    names, text = expected_names(options), "".join(head)

    def merit(separator: str) -> tuple[bool, float, bool] | None:
        rows = _sample(head, separator, bare=separator == "\t") or [(0, [])]
        named = any(len(cells) > 1 and names_in(cells, names) for _, cells in rows[:TITLE_ROWS])
        rows = _sample(head, separator) if named else rows
        width, first = usual_width(rows), rows[0][1]
        share = sum(len(cells) == width for _, cells in rows) / len(rows)
        is_tight = 2 * text.count(f"{separator} ") < text.count(separator)  # punctuation is followed by a space
        if len(first) == 1:  # a title, or the header of a single column
            fits = width > 1 and share > 0.6 and (named or (is_tight and not names_in(first, names)))
        else:
            fits = named or (width > 1 and share > 0.5)
        return (named, share, is_tight) if fits or (named and is_tight) else None

    merits = {separator: found for separator in dict.fromkeys(usual + ",;\t|") if (found := merit(separator))}
    return max(merits, key=merits.__getitem__, default=ONE_COLUMN)


def _quotes_are_text(path: Path, encoding: str, separator: str) -> bool:
    """Spreadsheets quote the cells of a TSV; scripts write quotes as they come."""
    widths: Counter[int] = Counter()
    stray = False
    for line in read_lines(path, encoding):
        cells = line.rstrip("\r\n").split(separator)
        if filled(cells) and (widths or len(cells) > 1):  # titles aside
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
