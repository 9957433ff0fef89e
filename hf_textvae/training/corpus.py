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
from ..data.personal import count_personal_data
from ..data.splits import find_splits
from ..data.table import IN_MEMORY, Table, read_table
from ..evaluation.assess import were_trained_on
from ..inference.training_texts import TrainingHashes
from ..modeling.errors import InputError
from ..modeling.hub import personal_data_in_words
from ..progress import say
from .settings import Settings

RUN_FORMAT = 2  # 1 took texts that differ in their vowel signs for the same, and held out without regard to --init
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

    def labels(self) -> list[str]:
        return self.table.labels(self.rows)

    def sample(self, column: str, most: int) -> list[str]:
        return list(self.table.values(column, self.rows[sample_rows(len(self.rows), most)]))


@dataclass
class Corpus:
    train: Part
    held_out: Part
    fingerprint: str
    origin: dict[str, Any]  # `path`, if the data was a local one, and `reading`
    personal_data: dict[str, int]  # the texts that hold each kind
    run_format: int = RUN_FORMAT
    held_out_seen: int = 0  # held-out rows that the model to be continued was trained on

    def training_hashes(self) -> TrainingHashes:
        return TrainingHashes(np.unique(self.train.groups), are_complete=True, lack_marks=self.run_format == 1)

    def labelled_parts(self) -> list[Part]:
        """The rows to fit an attribute on. Holding some out must not take a rare class below its minimum."""
        return [self.train, self.held_out] if self.held_out.table is self.train.table else [self.train]

    def hold_out_unseen(self, known: TrainingHashes) -> None:
        """For a model that is continued: what it was trained on before cannot be held out now."""
        train, held_out = self.train, self.held_out
        seen = were_trained_on(held_out.table, held_out.rows, known)
        if not seen.any():
            return
        groups = np.unique(held_out.groups[~seen])
        if held_out.table is train.table:
            # A fifth of the new texts at most: they are what the model is continued for.
            new = np.unique(train.groups[~were_trained_on(train.table, train.rows, known)])
            groups = np.append(
                groups, new[sample_rows(len(new), min(len(np.unique(held_out.groups[seen])), len(new) // 5))]
            )
        if len(groups) < 2 or self.run_format == 1:
            self.held_out_seen = int(seen.sum())
            say(f"The model given to --init was trained on {seen.sum():,} held-out texts, so its figures flatter it.")
        elif held_out.table is train.table:
            rows, all_groups = np.append(train.rows, held_out.rows), np.append(train.groups, held_out.groups)
            whole = Part(train.table, np.sort(rows), all_groups[np.argsort(rows)])
            chosen = np.isin(whole.groups, groups)
            self.train, self.held_out = whole.where(~chosen), whole.where(chosen)
        else:
            self.held_out = held_out.where(~seen)

    def compressed_nats(self) -> float:
        """The information in an average text, as a general-purpose compressor sees it."""
        texts = [text[:2000] for text in self.train.sample("text", 10_000)]
        return len(bz2.compress("\n".join(texts).encode())) * 8 * math.log(2) / len(texts)


def read_corpus(data: Any, validation: Any, settings: Settings, run_format: int = RUN_FORMAT) -> Corpus:
    """A resumed run gives its `run_format`, to get the division that it began with."""
    splits = find_splits(data) or {}
    if validation is None and "validation" in splits:
        validation = data
    train = read_part(data, "train", settings, run_format)
    personal_data = dict(count_personal_data(train.table.readable_rows(train.rows)))
    if personal_data:
        say(
            f"Of these there are {personal_data_in_words(personal_data)}. The model may learn those by heart, so it "
            "cannot be pushed in public unasked. --redact replaces them."
        )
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
        held_out = read_part(validation, "validation", settings, run_format)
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
    return Corpus(train, held_out, digest.hexdigest()[:16], origin, personal_data, run_format)


def read_part(data: Any, split: str, settings: Settings, run_format: int = RUN_FORMAT) -> Part:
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
    notes += ["; replaced any addresses, telephone and card numbers"] if settings.reading.redact else []
    say("".join(notes) + ".")
    if table.has_images:
        return _usable_images(table, rows, settings.reading.skip_bad)
    keys = table.values("source" if table.source_column else "text", rows)
    return Part(table, rows, loose_hashes(keys, keep_marks=run_format > 1))


def _usable_images(table: Table, rows: np.ndarray, skip_bad: bool) -> Part:
    """Open every image before any training. Groups follow content, so a copy under another name is the same image."""
    paths = list(table.values("source", rows))
    contents, problems = inspect_images(paths, table.uncaptioned)
    refuse_bad_images(problems, skip_bad)
    usable = np.array([path in contents for path in paths])
    return Part(table, rows[usable], hashes(contents[path] for path in paths if path in contents))
