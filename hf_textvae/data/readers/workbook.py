"""Spreadsheets: Excel's and OpenDocument's."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError

from ...progress import say
from .columns import expected_names
from .header import SAMPLE_LINES, TITLE_ROWS, Row, column_keys, filled, header_of, names_in
from .lines import BLANK_LINE, BLANK_ROW, Record

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_workbook(path: Path, options: ReadOptions) -> Iterator[Record]:
    with _opened(path) as book:
        sheet = _choose_sheet(book, path, options)
    if sheet is None or not (sample := _first_rows(sheet, SAMPLE_LINES)):
        return
    header_line, names = header_of(path, sample, options)
    keys = column_keys(names)
    for line, cells in _rows(sheet):
        if not filled(cells):
            yield line, BLANK_ROW if line > header_line else BLANK_LINE
        elif line < header_line:
            yield line, "above the header"
        elif line == header_line:
            continue
        elif header_line and filled(names) > 1 and [cell.strip() for cell in cells] == names:
            yield line, "repeats the header"
        else:
            yield line, dict(zip(keys, cells, strict=True))


def sheet_names(path: Path) -> list[str]:
    with _opened(path) as book:
        return _shown_sheets(book)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import python_calamine as calamine  # slow to import

    try:
        with open(path, "rb") as file, calamine.load_workbook(file) as book:
            yield book
    except (calamine.CalamineError, OSError) as error:
        raise InputError(f"{path} cannot be read as a workbook ({error}). Save it as .csv.") from error


def _shown_sheets(book: Any) -> list[str]:
    import python_calamine as calamine  # slow to import

    return [sheet.name for sheet in book.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible]


def _choose_sheet(book: Any, path: Path, options: ReadOptions) -> Any:
    """The one that is named; or the only one with anything in it; or the only one with a column of texts by name."""
    load = partial(book.get_sheet_by_name, load_merged_cells=False)
    if options.sheet is not None:
        if options.sheet not in book.sheet_names:
            raise InputError(f"{path} has no sheet {options.sheet!r}. {_advice(book.sheet_names)}")
        return load(options.sheet)
    sheets = [sheet for sheet in map(load, _shown_sheets(book)) if sheet.start]
    if len(sheets) < 2:
        return next(iter(sheets), None)
    names = expected_names(options)
    tables = [sheet for sheet in sheets if any(names_in(cells, names) for _, cells in _first_rows(sheet, TITLE_ROWS))]
    # A page of notes may say "Source" too, but is short.
    if len(tables) != 1 or tables[0].height < max(sheet.height for sheet in sheets):
        raise InputError(f"{path} has several sheets. {_advice([sheet.name for sheet in sheets])}")
    say(f"Of the sheets of {path.name}, {tables[0].name!r} is read. `sheet` chooses another.")
    return tables[0]


def _advice(names: list[str]) -> str:
    return f"Give `sheet` one of: {', '.join(map(repr, names))}."


def _first_rows(sheet: Any, count: int) -> list[Row]:
    return list(islice((row for row in _rows(sheet) if filled(row[1])), count))


def _rows(sheet: Any) -> Iterator[Row]:
    for line, cells in enumerate(sheet.iter_rows() if sheet.start else [], 1):
        yield line, list(map(_as_typed, cells))


def _as_typed(cell: Any) -> str:
    """Every number is held as a float, good for 15 digits."""
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)
