"""Rows whose source is an image, made to hold something that can be opened."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError

from .readers.columns import cell_of, image_name
from .readers.features import Picture
from .readers.image_folder import are_copies, images_in
from .readers.image_search import find_images
from .readers.part import Part
from .storage import PictureStore

type ImageRow = tuple[int, str | None, dict[str, Any]]  # a line number, the image if there is one, and the fields


def locate_images(
    rows: Iterable[tuple[int, dict[str, Any]]], column: str, part: Part, options: ReadOptions
) -> list[ImageRow]:
    store, located = PictureStore(part.name), list[ImageRow]()
    names: dict[int, str] = {}  # by position
    import pandas as pd  # slow to import

    for position, (line, fields) in enumerate(rows):
        cell = cell_of(fields, column)
        image: str | None = None
        if isinstance(cell, Picture):
            image = store.add(cell.as_bytes(), cell.name, position + 1)
        elif isinstance(cell, Path):
            image = str(cell)
        elif not pd.api.types.is_scalar(cell) or isinstance(cell, bytes):
            raise InputError(f"{part.name}, line {line}: found a {type(cell).__name__} where an image belongs.")
        elif not pd.isna(cell) and (name := image_name(str(cell))):
            names[position] = name
        light = {key: str(value) if isinstance(value, Picture) else value for key, value in fields.items()}
        located.append((line, image, light))
    paths = find_images(list(dict.fromkeys(names.values())), part.file, options.image_folder)
    located = [
        (line, str(paths[names[position]]) if position in names else image, fields)
        for position, (line, image, fields) in enumerate(located)
    ]
    return [row for row in located if not (part.shares_its_file and _is_outside(row[1], part))]


def unlisted_images(rows: list[ImageRow], part: Part, options: ReadOptions) -> list[str]:
    """Those of a captioned folder that no row names, and that are no copies of one that is named."""
    if part.image_folder is None or options.image_folder is not None:
        return []
    paths = {os.path.abspath(image) for image in {image for _, image, _ in rows if image}}
    named = {os.path.basename(path): path for path in paths}
    others = [image for image in images_in(part.image_folder) if os.path.abspath(image) not in paths]
    return [str(image) for image in others if not (image.name in named and are_copies(image, Path(named[image.name])))]


def _is_outside(image: str | None, part: Part) -> bool:
    """A missing image is in no split's folder, and stays to be reported."""
    if not image or not os.path.isfile(image):
        return False
    return not Path(os.path.abspath(image)).is_relative_to(os.path.abspath(str(part.image_folder)))
