"""Images: which files they are, and whether they can be used."""

import filecmp
import hashlib
import os
from pathlib import Path
from typing import Any

from hf_textvae_runtime.errors import InputError
from hf_textvae_runtime.pictures import PackedPicture, open_picture
from hf_textvae_runtime.pictures import is_image_name as is_image_name

from ...progress import Progress, say
from .folders import data_files_in, is_hidden

NAMES_LISTED = 50
CAPTION_COLUMNS = {"source_column": "file_name", "text_column": "captions"}


def caption_row(image: str | Path, captions: list[Any]) -> dict[str, Any]:
    """With the `CAPTION_COLUMNS`. A name is looked for, and a path is taken as it is."""
    return {"file_name": image, "captions": captions}


def images_in(folder: Path) -> list[Path]:
    """In order of name, subfolders included. Hidden files, such as the ._ twins that macOS leaves, are not images."""
    images = []
    for place, subfolders, files in os.walk(folder):
        subfolders[:] = [name for name in subfolders if not is_hidden(name)]
        images += [Path(place, name) for name in files if is_image_name(name) and not is_hidden(name)]
    return sorted(images)


def has_only_images(folder: Path) -> bool:
    """And nothing that could be their captions."""
    return any(map(is_image_name, os.listdir(folder))) and not data_files_in(folder)


def are_copies(first: Path, second: Path) -> bool:
    return first.is_file() and second.is_file() and filecmp.cmp(first, second, shallow=False)


def image_exists(image: str) -> bool:
    return isinstance(image, PackedPicture) or os.path.isfile(image)


def content_hash(image: str) -> str:
    with image.open() if isinstance(image, PackedPicture) else open(image, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def inspect_images(paths: list[str], uncaptioned: list[str]) -> tuple[dict[str, str], list[str]]:
    """The content hash of each image that opens, and a sentence on each that does not or has no caption."""
    usable, problems = {}, [f"{path} has no caption." for path in uncaptioned]
    with Progress("Checking images", len(set(paths))) as progress:
        for path in dict.fromkeys(paths):
            try:
                open_picture(path, needed_side=8)
                usable[path] = content_hash(path)
            except InputError as error:
                problems.append(str(error))
            progress.advance(1)
    return usable, problems


def refuse_bad_images(problems: list[str], skip_bad: bool) -> None:
    if problems:
        listing = "\n  ".join([f"{len(problems):,} of the images cannot be used:", *problems[:NAMES_LISTED]])
        if len(problems) > NAMES_LISTED:
            listing += f"\n  ... and {len(problems) - NAMES_LISTED:,} more; `textvae check` lists them all."
        if not skip_bad:
            raise InputError(f"{listing}\nMend or remove them, or pass `skip_bad=True` to go on without them.")
        say(f"{listing}\nGoing on without them.")
