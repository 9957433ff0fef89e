"""Captioned photographs: a folder with a metadata table, a COCO captions file, or a .txt beside each image."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hf_textvae_options import ReadOptions

from ...modeling.errors import InputError
from ...modeling.pictures import open_picture
from ...progress import Progress, say
from .columns import IMAGE_NAMES, TEXT_NAMES, column_names, fold, named_column, obvious_column
from .formats import READERS, format_of, read_file
from .json_files import load_json
from .lines import Record, read_lines

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif", ".jfif", ".heic"}
NAMES_LISTED = 50


def is_image_name(name: str | Path) -> bool:
    return str(name)[str(name).rfind(".") :].lower() in IMAGE_SUFFIXES


def images_in(folder: Path) -> list[Path]:
    """In order of name, subfolders included. Hidden files, such as the ._ twins that macOS leaves, are not images."""
    found = (path for path in folder.rglob("*") if is_image_name(path) and path.is_file())
    return sorted(path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))


def coco_captions(path: Path, encoding: str) -> list[tuple[str, str]] | None:
    """(file name, caption) pairs, or None if the file is something else."""
    if format_of(path) != ".json":
        return None
    try:
        content = load_json(path, encoding)
        names = {image["id"]: image["file_name"] for image in content["images"]}
        return [
            (names.get(note["image_id"], f"id {note['image_id']}"), note["caption"]) for note in content["annotations"]
        ]
    except InputError, KeyError, TypeError:
        return None


def read_image_folder(place: Path, options: ReadOptions, usual_column: str | None) -> Iterator[Record]:
    """One row for each image, with its path as `source` and a list as `captions`, which is empty if it has none.

    `place` is the folder, or the file in it that holds the captions.
    """
    folder = place if place.is_dir() else place.parent
    images = images_in(folder)
    by_name = defaultdict(list)
    for image in images:
        by_name[image.name].append(image)
    captions: dict[Path, list[Any]] = defaultdict(list)
    for name, caption in _listed_captions(place, options, usual_column) or _captions_beside(images, folder, options):
        path = folder / name.strip().replace("\\", "/")
        if not path.exists() and len(by_name[name]) == 1:  # COCO names files without their folder
            path = by_name[name][0]
        captions[path] += caption if isinstance(caption, list) else [caption]
    if not captions:
        raise InputError(
            f"{folder} has {len(images)} images and no captions. Add metadata.jsonl or metadata.csv with the columns "
            "file_name and text, a COCO captions file, or a .txt file beside each image."
        )
    # A captions file named on its own may describe only some of the pictures around it.
    unlisted = [image for image in images if image not in captions] if place.is_dir() else []
    for number, path in enumerate([*captions, *unlisted], 1):
        yield number, {"source": str(path), "captions": captions.get(path, [])}


def _listed_captions(place: Path, options: ReadOptions, usual_column: str | None) -> list[tuple[str, Any]]:
    files = sorted(path for path in place.iterdir() if format_of(path) in READERS) if place.is_dir() else [place]
    tables = [path for path in files if path == place or path.name.lower().startswith("metadata.")]
    cocos = {path: pairs for path in (tables or files) if (pairs := coco_captions(path, options.encoding))}
    if len(tables or cocos) > 1:
        raise InputError(f"{place} has captions in {' and '.join(path.name for path in tables or cocos)}. Name one.")
    if cocos:
        return next(iter(cocos.values()))
    return _table_captions(tables[0], options, usual_column) if tables else []


def _table_captions(path: Path, options: ReadOptions, usual_column: str | None) -> list[tuple[str, Any]]:
    rows = [(line, fields) for line, fields in read_file(path, options) if isinstance(fields, dict)]
    sample = [fields for _, fields in rows[:200]]
    columns = column_names(sample)
    usual = next((column for name in IMAGE_NAMES for column in columns if fold(column) == name), "file_name")
    image = named_column(options.source_column or usual, columns, "`source_column`", str(path))
    others = [column for column in columns if column != image]
    remembered = usual_column if usual_column in others else None
    wanted = options.text_column or remembered or obvious_column(sample, others, TEXT_NAMES) or "text"
    text = named_column(wanted, others, "`text_column`", str(path))
    for line, fields in rows:
        if not isinstance(fields.get(image), str) or not fields[image].strip():
            raise InputError(f"{path}, line {line}: no file name under {image!r}. Add it, or remove the row.")
    return [(fields[image], fields.get(text)) for _, fields in rows]


def _captions_beside(images: list[Path], folder: Path, options: ReadOptions) -> list[tuple[str, Any]]:
    return [
        (str(image.relative_to(folder)), [line for line in read_lines(beside, options.encoding) if line.strip()])
        for image in images
        for beside in (image.with_suffix(".txt"), image.with_name(f"{image.name}.txt"))
        if beside.is_file()
    ]


def content_hash(path: str) -> str:
    with open(path, "rb") as file:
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
