"""The rows of a run: read, freed of duplicates, and divided into training and held-out ones."""

import bz2
import hashlib
import math
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..data.holdout import first_copies, hashes, held_out_mask, loose_hashes, row_hashes, sample_rows
from ..data.image_folder import inspect_images, refuse_bad_images
from ..data.splits import find_splits
from ..data.table import IN_MEMORY, Table, read_table
from ..modeling.errors import InputError
from ..progress import say
from .settings import Settings

FEWEST_TEXTS = 20
MOST_HELD_OUT = 2000
MOST_HELD_OUT_IMAGES = 250  # each costs a pass through the encoder


@dataclass
class Part:
    table: Table
    rows: np.ndarray  # rising
    groups: np.ndarray  # for each row; a group is never divided between training and held-out

    def where(self, wanted: np.ndarray) -> "Part":
        return Part(self.table, self.rows[wanted], self.groups[wanted])

    def values(self, column: str) -> Any:
        return self.table.values(column, self.rows)

    def sample(self, column: str, most: int) -> list[str]:
        return list(self.table.values(column, self.rows[sample_rows(len(self.rows), most)]))


@dataclass
class Corpus:
    train: Part
    held_out: Part
    fingerprint: str
    origin: dict[str, Any]  # `path`, if the data was a local one, and `reading`

    def compressed_nats(self) -> float:
        """The information in an average text, as a general-purpose compressor sees it."""
        texts = [text[:2000] for text in self.train.sample("text", 10_000)]
        return len(bz2.compress("\n".join(texts).encode())) * 8 * math.log(2) / len(texts)


def read_corpus(data: Any, validation: Any, settings: Settings) -> Corpus:
    splits = find_splits(data) or {}
    if validation is None and "validation" in splits:
        validation = data
    train = read_part(data, "train", settings)
    has_images = train.table.has_images
    most = MOST_HELD_OUT_IMAGES if has_images else MOST_HELD_OUT
    if (distinct := len(np.unique(train.groups))) < FEWEST_TEXTS:
        raise InputError(
            f"{train.table.name} has {distinct} different {'images' if has_images else 'texts'}, and training needs at "
            f"least {FEWEST_TEXTS}. A few thousand give a useful model; a .txt file holds one text a line."
        )
    if validation is None:
        chosen = held_out_mask(train.groups, settings.seed, most=most)
        train, held_out = train.where(~chosen), train.where(chosen)
    else:
        held_out = read_part(validation, "validation", settings)
        if held_out.table.has_images != has_images:
            raise InputError("The training and validation data must both be images, or both be text.")
        seen = np.isin(held_out.groups, train.groups)
        if seen.any():
            say(f"{seen.sum():,} validation rows are in the training data too, and are not used for validation.")
        groups = np.unique(held_out.groups[~seen])
        if len(groups) < 2:
            raise InputError(
                f"{held_out.table.name} has under two texts that are not in the training data. "
                "Give other validation data."
            )
        held_out = held_out.where(np.isin(held_out.groups, groups[sample_rows(len(groups), most)]))
    digest = hashlib.sha256()
    for part in (train, held_out):
        for values in (part.groups, hashes(part.values("text")), hashes(label or "" for label in part.values("label"))):
            digest.update(values.tobytes())
    is_local = isinstance(data, str | os.PathLike) and Path(data).expanduser().exists()
    origin = {"path": str(Path(data).expanduser().resolve()) if is_local else None, "reading": asdict(settings.reading)}
    return Corpus(train, held_out, digest.hexdigest()[:16], origin)


def read_part(data: Any, split: str, settings: Settings) -> Part:
    table = read_table(data, settings.reading, split, paired=settings.task == "caption")
    if table.source_column and settings.task != "caption":
        kind = "images" if table.has_images else "pairs"
        raise InputError(
            f"{table.name} is read as {kind}, which the task {settings.task} cannot use. Pass --task caption."
        )
    rows = first_copies(row_hashes(table))
    notes = [f"Read {len(table):,} {'captions' if table.has_images else 'texts'}"]
    notes += [f" from {table.name}"] if table.name != IN_MEMORY else []
    notes += [f", column {table.text_column!r}"] if len(table.columns) > 1 and not table.has_images else []
    notes += [f"; removed {len(table) - len(rows):,} duplicates"] if len(rows) < len(table) else []
    notes += [f"; skipped {table.skipped_note()}"] if table.skipped else []
    say("".join(notes) + ".")
    if table.has_images:
        return _usable_images(table, rows, settings.reading.skip_bad)
    return Part(table, rows, loose_hashes(table.values("source" if table.source_column else "text", rows)))


def _usable_images(table: Table, rows: np.ndarray, skip_bad: bool) -> Part:
    """Open every image before any training. Groups follow content, so a copy under another name is the same image."""
    paths = list(table.values("source", rows))
    contents, problems = inspect_images(paths, table.uncaptioned)
    refuse_bad_images(problems, skip_bad)
    usable = np.array([path in contents for path in paths])
    return Part(table, rows[usable], hashes(contents[path] for path in paths if path in contents))
