"""Karpathy's dataset_coco.json, dataset_flickr8k.json and dataset_flickr30k.json, with their own splits."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError

from ..folders import data_files_near
from ..formats import format_of
from ..image_folder import CAPTION_COLUMNS, caption_row
from ..json_files import load_json
from ..lines import Record, read_head
from ..part import Part, Splits
from ..splits import listed


def open_karpathy(path: Path, options: ReadOptions, paired: bool) -> Splits | None:
    fits = partial(_is_karpathys, encoding=options.encoding)
    files = data_files_near(path, "*.json*", fits) if path.is_dir() else list(filter(fits, [path]))
    if not files:
        return None
    if len(files) > 1:
        raise InputError(f"{path} has captions in {listed(file.name for file in files)}. Name one.")
    columns = CAPTION_COLUMNS if paired or path.is_dir() else {}
    return {
        split: Part(f"{files[0]} ({split})", partial(iter, records), files[0], columns=columns)
        for split, records in _by_split(files[0], options.encoding).items()
    }


def _is_karpathys(path: Path, encoding: str) -> bool:
    head = read_head(path, encoding) if format_of(path) == ".json" else ""
    return all(re.search(rf'"{key}"\s*:', head) for key in ("images", "filename", "split", "sentences"))


def _by_split(path: Path, encoding: str) -> dict[str, list[Record]]:
    splits: dict[str, list[Record]] = defaultdict(list)
    content = load_json(path, encoding, object_hook=_sentence_as_text)
    try:
        for number, image in enumerate(content["images"], 1):
            name = "/".join(filter(None, [image.get("filepath"), image["filename"]]))
            split = "train" if image["split"] == "restval" else image["split"]  # as every paper uses it
            splits[str(split)].append((number, caption_row(name, image["sentences"])))
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is not as Karpathy's are ({error}). Each of `images` needs a filename, a split and sentences."
        ) from error
    return splits


def _sentence_as_text(item: dict[str, Any]) -> Any:
    """At once, since the tokens of all sentences would take most of a gigabyte."""
    return item["raw"] if "raw" in item else " ".join(map(str, item["tokens"])) if "tokens" in item else item
