"""A workbook with a sheet for each split."""

from dataclasses import replace
from pathlib import Path

from hf_textvae_options import ReadOptions

from ..formats import file_part, format_of
from ..part import Splits
from ..splits import role_of
from ..workbook import WORKBOOK_SUFFIXES, sheet_names


def open_split_sheets(path: Path, options: ReadOptions, paired: bool) -> Splits | None:
    if format_of(path) not in WORKBOOK_SUFFIXES or options.sheet is not None:
        return None
    names = [name for name in sheet_names(path) if role_of(name)]
    if len(names) < 2:
        return None
    return {name: replace(file_part([path], replace(options, sheet=name)), name=f"{path} ({name})") for name in names}
