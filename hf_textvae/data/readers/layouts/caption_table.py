"""A folder of images with one table of their captions."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError

from ..columns import names_an_image
from ..folders import data_files_near, metadata_files_in, stem_of, subfolders_of
from ..formats import file_part, format_of, read_file
from ..image_folder import images_in
from ..lines import read_head
from ..part import Found
from ..splits import is_plain, listed, role_of
from ..workbook import WORKBOOK_SUFFIXES

ROWS_TRIED = 30
MAX_TABLES = 20  # past that, they are not tables of captions


def open_metadata_folder(path: Path, options: ReadOptions, paired: bool) -> Found | None:
    return _captioned(path, metadata_files_in(path), options) if path.is_dir() else None


def open_caption_table(path: Path, options: ReadOptions, paired: bool) -> Found | None:
    """Under any name but a split's, such as Kaggle's captions.txt."""
    files = data_files_near(path, "*") if path.is_dir() else []
    tables = [file for file in files if len(files) <= MAX_TABLES and _may_hold_captions(file, options)]
    return None if any(role_of(stem_of(file)) for file in tables) else _captioned(path, tables, options)


def _captioned(folder: Path, files: list[Path], options: ReadOptions) -> Found | None:
    if not files or not any(map(images_in, [folder, *subfolders_of(folder)])):
        return None
    if len(files) > 1:
        raise InputError(f"{folder} has captions in {listed(file.name for file in files)}. Name one.")
    whole = replace(file_part(files, options), image_folder=folder)
    splits = [path for path in subfolders_of(folder) if is_plain(path.name)]
    return {path.name: replace(whole, image_folder=path, shares_its_file=True) for path in splits} or whole


def _may_hold_captions(path: Path, options: ReadOptions) -> bool:
    """A text file is not parsed for this, so that a faulty one gets as far as its own refusal."""
    rows: list[list[str]] = []
    if format_of(path) in (".parquet", *WORKBOOK_SUFFIXES):
        with suppress(InputError):
            records = islice(read_file(path, options), ROWS_TRIED)
            rows = [
                [cell for cell in row.values() if isinstance(cell, str)] for _, row in records if isinstance(row, dict)
            ]
    else:
        head = read_head(path, options.encoding).replace("\0", "")  # as in UTF-16
        rows = [re.split(r'[\t,;|"]+', line.strip()) for line in head.splitlines()]
    return any(len(cells) > 1 and any(map(names_an_image, cells)) for cells in rows)
