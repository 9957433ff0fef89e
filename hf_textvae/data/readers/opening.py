"""Opening whatever was given as data: a file, a folder, a Hub id or an object."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError

from .folders import entries_of
from .formats import file_part
from .hub import load_from_hub
from .image_folder import images_in
from .layouts import LAYOUTS
from .objects import IN_MEMORY, in_memory
from .part import Found, Part, Splits
from .splits import choose_split, is_plain, listed, splits_called


@dataclass
class OpenData:
    """Data whose splits are known. It stands for the data wherever that is taken, so nothing is loaded twice."""

    name: str
    content: Part | Splits
    options: ReadOptions
    paired: bool

    @property
    def splits(self) -> list[str]:
        return [] if isinstance(self.content, Part) else list(self.content)

    def has(self, split: str) -> bool:
        return bool(splits_called(split, self.splits))

    def validation_split(self, training_split: str) -> str | None:
        """The one to validate on unasked. Beside a plain train.csv, val_errors.csv is more likely something else."""
        if not self.has("validation"):
            return None
        train = choose_split(training_split, self.splits, self.name)
        others = [name for name in splits_called("validation", self.splits) if name != train]
        others = [name for name in others if is_plain(name) or not is_plain(train)]
        return choose_split("validation", others, self.name, "validation") if others else None

    def part(self, split: str) -> Part:
        """That split, or the whole of undivided data."""
        found = self.content
        if isinstance(found, dict):
            found = _follow(found[choose_split(split, found, self.name)], self.options, self.paired)
        while isinstance(found, dict):  # as in train/train.csv
            inner = next(iter(found)) if len(found) == 1 else choose_split(split, found, self.name)
            found = _follow(found[inner], self.options, self.paired)
        return found


def open_data(data: Any, options: ReadOptions, paired: bool = False) -> OpenData:
    """`paired` says that each text will need a source."""
    if isinstance(data, OpenData):
        return data
    if not isinstance(data, str | os.PathLike):
        return OpenData(IN_MEMORY, in_memory(data, IN_MEMORY), options, paired)
    name = os.fspath(data)
    path = Path(os.path.expanduser(name))  # `Path.expanduser` fails on a name such as ~$a.csv
    found = path if os.path.exists(path) else in_memory(load_from_hub(name, options.dataset_config), name)
    return OpenData(name, _follow(found, options, paired), options, paired)


def _follow(found: Found, options: ReadOptions, paired: bool) -> Part | Splits:
    while isinstance(found, Path):
        path = found
        by_layout = next(filter(None, (layout(path, options, paired) for layout in LAYOUTS)), None)
        if by_layout is None and path.is_dir():
            raise InputError(_what_is_in(path))
        found = by_layout or file_part([path], options)
    return found


def _what_is_in(folder: Path) -> str:
    if images := images_in(folder):
        return (
            f"{folder} has {len(images):,} images and no captions. Add metadata.jsonl or metadata.csv with the columns "
            "file_name and text, or a .txt file beside each image, or name the file of captions."
        )
    if not (entries := entries_of(folder)):
        return f"{folder} is empty."
    return (
        f"{folder} has no images, and no file named train, validation or test; it has "
        f"{listed(path.name + '/' * path.is_dir() for path in entries)}. Name the file to use. "
        "For one text a file, put the files in a folder for each class. "
        "For parallel files, name their endings with `source_column` and `text_column`."
    )
