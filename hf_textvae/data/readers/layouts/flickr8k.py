"""Flickr8k: one file of captions, and beside it a list of images for each split."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError

from ..columns import image_name, names_an_image
from ..folders import data_files_in, data_files_near
from ..formats import read_file
from ..image_folder import CAPTION_COLUMNS, caption_row
from ..lines import Record, read_lines
from ..part import Part, Splits
from ..splits import listed

_LIST = re.compile(r"(train|dev|val|test)Images\.txt", re.IGNORECASE)
_CAPTIONS = re.compile(r"(.*\.token|captions)\.txt", re.IGNORECASE)


def open_flickr8k(path: Path, options: ReadOptions, paired: bool) -> Splits | None:
    if path.is_dir():
        lists = data_files_near(path, "*Images.txt")
        files = [file for file in data_files_in(lists[0].parent) if _CAPTIONS.match(file.name)] if lists else []
        files = [file for file in files if ".lemma." not in file.name]
    else:
        files = [path] if _CAPTIONS.match(path.name) else []
        lists = data_files_in(path.parent) if files else []
    splits = {found[1].lower(): file for file in lists if (found := _LIST.search(file.name))}
    if not files or not splits:
        return None
    if len(files) > 1:
        raise InputError(f"{path} has captions in {listed(file.name for file in files)}. Name one.")
    columns = CAPTION_COLUMNS if paired or path.is_dir() else {}
    return {
        split: Part(f"{files[0]} ({split})", partial(_read, files[0], names, options), files[0], columns=columns)
        for split, names in splits.items()
    }


def _read(path: Path, names: Path, options: ReadOptions) -> Iterator[Record]:
    wanted = [image_name(line) for line in read_lines(names, options.encoding) if line.strip()]
    captions: dict[str, list[str]] = {name: [] for name in wanted}
    lines: dict[str, int] = {}
    for line, fields in read_file(path, ReadOptions(encoding=options.encoding)):
        if isinstance(fields, str):
            yield line, fields
        elif len(fields) != 2:
            raise InputError(f"{path}, line {line}: expected an image's name, a tab and a caption.")
        else:
            cell, caption = sorted(fields.values(), key=names_an_image, reverse=True)
            if (name := image_name(cell)) in captions:
                captions[name].append(caption)
                lines.setdefault(name, line)
    yield from ((lines.get(name, 0), caption_row(name, own)) for name, own in captions.items())
