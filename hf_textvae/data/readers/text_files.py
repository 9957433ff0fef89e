"""A .txt file: one text a line, unless it is a table under that name."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError

from .columns import IMAGE_NAMES, expected_names, fold, names_an_image
from .delimited import read_delimited
from .header import SAMPLE_LINES, find_header, names_in
from .lines import Record, read_lines, text_records

TABLE_SHARE = 0.7  # of the lines; titles and broken rows make up the rest
_ATTRIBUTION = re.compile(r"CC[- ]?(BY|0)\b.*Attribution")  # the third column of ManyThings' files


def read_text(path: Path, options: ReadOptions) -> Iterator[Record]:
    if separator := separator_of(path, options):
        if not options.no_header and _has_header(path, _cells(_head(path, options), separator), options):
            return read_delimited(path, options, separator, is_certain=True)
        if options.text_column != "text":  # which asks for whole lines
            records = read_delimited(path, replace(options, no_header=True), separator, is_certain=True)
            return map(_without_attribution, records)
    return text_records(read_lines(path, options.encoding))


def separator_of(path: Path, options: ReadOptions) -> str | None:
    """None if the file is not a table."""
    head = _head(path, options)
    return next((separator for separator in "\t,;|" if _is_table(head, separator, options)), None)


def _head(path: Path, options: ReadOptions) -> list[str]:
    return list(islice(filter(None, map(str.strip, read_lines(path, options.encoding))), SAMPLE_LINES))


def _cells(lines: list[str], separator: str) -> list[list[str]]:
    return [[cell.strip('" ') for cell in line.split(separator)] for line in lines]


def _is_table(head: list[str], separator: str, options: ReadOptions) -> bool:
    """Prose is full of commas, so those need a header or a column of images to vouch for them."""
    rows = _cells(head, separator)
    divided = [cells for cells in rows if cells[1:]]
    if 3 * len(divided) <= len(rows):
        return False
    if _is_usual_header(rows[0], options) and f"{separator} " not in head[0]:
        return True  # though quoted line breaks may leave many lines undivided
    if len(divided) < max(2, TABLE_SHARE * len(rows)):
        return False
    names = {*expected_names(options), *IMAGE_NAMES}
    has_usual_names = any(all(fold(cell) in names for cell in cells) for cells in divided[:3])
    has_images = 2 * sum(names_an_image(cells[0]) for cells in divided) > len(divided)
    return separator == "\t" or has_usual_names or has_images


def _is_usual_header(cells: list[str], options: ReadOptions) -> bool:
    are_names = all(re.fullmatch(r"[\w-]*( [\w-]+){0,2}", cell) for cell in cells)
    return len(cells) > 1 and cells[-1] != "" and are_names and names_in(cells, expected_names(options))


def _has_header(path: Path, rows: list[list[str]], options: ReadOptions) -> bool:
    """Unlike a .csv, such a file seldom has one."""
    if any(column.isdigit() for column in options.named_columns.values()):
        return False
    try:
        _, names = find_header(path, list(enumerate(rows, 1)), options)
    except InputError:
        return False
    return not any(map(names_an_image, names))


def _without_attribution(record: Record) -> Record:
    _, fields = record
    if isinstance(fields, dict) and _ATTRIBUTION.match(fields.get("2", "")):
        del fields["2"]
    return record
