"""Flickr30k's results.csv. No CSV parser reads it: its quotes are bare, and one of its rows lacks a bar."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError

from ..folders import data_files_near
from ..formats import format_of
from ..lines import BLANK_LINE, Record, read_head, read_lines
from ..part import Part

_HEADER = re.compile(r"\s*image_name\| comment_number\| comment *[\r\n]")
_ROW = re.compile(r"([^|]+)\|\s*(\d+)(?:\s*\||\s)(.*)", re.DOTALL)


def open_flickr30k(path: Path, options: ReadOptions, paired: bool) -> Part | None:
    for file in data_files_near(path, "results.csv*") if path.is_dir() else [path]:
        if format_of(file) in (".csv", ".txt") and _HEADER.match(read_head(file, options.encoding)):
            return Part(str(file), partial(_read, file, options), file, image_folder=path if path.is_dir() else None)
    return None


def _read(path: Path, options: ReadOptions) -> Iterator[Record]:
    for number, line in enumerate(read_lines(path, options.encoding), 1):
        if row := _ROW.match(line):
            yield number, {"image_name": row[1], "comment_number": row[2], "comment": row[3].strip()}
        elif not line.replace("|", "").strip():
            yield number, BLANK_LINE
        elif not _HEADER.match(line):
            raise InputError(f"{path}, line {number}: expected an image's name, a number and a caption, between bars.")
