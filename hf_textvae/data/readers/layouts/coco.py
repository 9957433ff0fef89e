"""COCO's captions: a file with `images` and `annotations`, or a folder with one for each split."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError

from ..folders import data_files_near, metadata_files_in, stem_of
from ..formats import format_of
from ..image_folder import CAPTION_COLUMNS, caption_row
from ..json_files import load_json
from ..lines import Record, read_head
from ..part import Found, Part
from ..splits import listed, role_of

# These are too large to look into.
_NOT_CAPTIONS = re.compile("(instances|person_keypoints|stuff|panoptic|image_info)_(train|val|test)")


def open_coco(path: Path, options: ReadOptions, paired: bool) -> Found | None:
    if path.is_dir():
        return _open_folder(path, options.encoding)
    if _NOT_CAPTIONS.match(path.name) and _may_be_coco(path, options.encoding):
        raise InputError(f"{path} is a COCO file without captions. Name one such as captions_train2017.json.")
    if (content := _load(path, options.encoding)) is None:
        return None
    return Part(str(path), partial(_rows, content, path), path, columns=CAPTION_COLUMNS if paired else {})


def _open_folder(folder: Path, encoding: str) -> Found:
    has_captions = partial(_has_captions, encoding=encoding)
    metadata = metadata_files_in(folder)
    files = list(filter(has_captions, metadata)) if metadata else data_files_near(folder, "*.json*", has_captions)
    parts = [Part(str(file), partial(_read, file, encoding), file, columns=CAPTION_COLUMNS) for file in files]
    names = [stem_of(file).removeprefix("captions_") for file in files]
    if len(files) == 1 and (files[0].parent == folder or not role_of(names[0])):
        return replace(parts[0], image_folder=folder)
    if len(set(names)) < len(names) or not all(map(role_of, names)):
        raise InputError(f"{folder} has captions in {listed(file.name for file in files)}. Name one.")
    return dict(zip(names, parts, strict=True))


def _has_captions(path: Path, encoding: str) -> bool:
    if _NOT_CAPTIONS.match(path.name) or not _may_be_coco(path, encoding):
        return False
    return path.name.startswith("captions_") or _load(path, encoding) is not None


def _may_be_coco(path: Path, encoding: str) -> bool:
    if format_of(path) != ".json":
        return False
    head = read_head(path, encoding)
    return bool(re.search(r'"(images|annotations)"\s*:\s*\[', head) and re.search('"(file_name|image_id)"', head))


def _load(path: Path, encoding: str) -> dict[str, Any] | None:
    if not _may_be_coco(path, encoding):
        return None
    try:
        content = load_json(path, encoding)
        return content if content["images"] and any("caption" in note for note in content["annotations"]) else None
    except InputError, LookupError, TypeError:  # the reader of any JSON will say what is wrong
        return None


def _read(path: Path, encoding: str) -> Iterator[Record]:
    return _rows(load_json(path, encoding), path)


def _rows(content: Any, path: Path) -> Iterator[Record]:
    captions = defaultdict(list)
    try:
        names = {str(image["id"]): image["file_name"] for image in content["images"]}
        for note in content["annotations"]:
            captions[str(note["image_id"])].append(note["caption"])
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not as COCO's captions are ({error}). Each of `images` needs an id and a file_name, "
            "and each of `annotations` an image_id and a caption."
        ) from error
    for number, (image, own) in enumerate(captions.items(), 1):
        yield number, caption_row(names.get(image, f"id {image}"), own)
