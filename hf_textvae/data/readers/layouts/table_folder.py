"""A folder with one table in it, whole or in numbered pieces, as Spark and the Hub's converter write them."""

import re
from pathlib import Path

from hf_textvae_options import ReadOptions

from ..folders import data_files_in
from ..formats import file_part, format_of
from ..image_folder import images_in
from ..part import Found

_PIECE = re.compile(r"((part|data|shard|chunk)[._-]?)?\d+\b.*", re.IGNORECASE)


def open_table_folder(path: Path, options: ReadOptions, paired: bool) -> Found | None:
    files = data_files_in(path) if path.is_dir() else []
    if not files or images_in(path):  # then they want captions, and these are none
        return None
    if len(files) == 1:
        return files[0]
    formats = set(map(format_of, files))
    # Numbered .txt files may as well hold one text each.
    if len(formats) != 1 or formats == {".txt"} or not all(_PIECE.fullmatch(file.name) for file in files):
        return None
    return file_part(sorted(files, key=lambda file: (len(file.name), file.name)), options)
