"""The rows of a run: read, freed of duplicates, and divided into training and held-out ones."""

import bz2
import hashlib
import json
import math
import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hf_textvae_options import ReadOptions, TrainingArguments

from ..data.dataset import ArrayRows, Examples, Sources
from ..data.holdout import first_copies, hashes, held_out_mask, loose_hashes, row_hashes, sample_rows, within_tokens
from ..data.personal import count_personal_data, redact
from ..data.readers.image_folder import inspect_images, refuse_bad_images
from ..data.readers.objects import IN_MEMORY
from ..data.readers.opening import open_data
from ..data.table import Table, read_table
from ..evaluation.dataset import EvalDataset, texts_by_source, tokenize_table, were_trained_on
from ..evaluation.jobs.trial import TrainingSample
from ..inference.training_texts import TrainingHashes
from ..modeling.errors import InputError
from ..modeling.hub import personal_data_in_words
from ..modeling.processing import Processor
from ..progress import say
from .run_folder import DATA_ORIGIN

# 1 took texts that differ in their vowel signs for the same, and held out without regard to `init`.
# Up to 2, no latent had a meaning, and a captioner's pretrained parts did not depend on the size of its data.
RUN_FORMAT = 3
MIN_TEXTS = 20
MAX_HELD_OUT = 2000
MAX_HELD_OUT_IMAGES = 250  # each costs a pass through the encoder


@dataclass
class Split:
    table: Table
    rows: np.ndarray  # rising
    groups: np.ndarray  # for each row; a group is never divided between training and held-out
    examples: Examples = field(init=False)  # once it has been tokenized

    def where(self, wanted: np.ndarray) -> Split:
        """`wanted` is a mask, or rising positions."""
        split = Split(self.table, self.rows[wanted], self.groups[wanted])
        if hasattr(self, "examples"):
            split.examples = self.examples.select(np.arange(len(self.rows))[wanted])
        return split

    def about(self, tokens: float, whole_groups: bool = False) -> Split:
        """A random split of it, with about that many tokens."""
        return self.where(within_tokens(self.examples.texts.lengths, tokens, self.groups if whole_groups else None))

    def sources_with_texts(self, tokens: float, limit: int) -> tuple[Sources, list[list[str]]]:
        """Up to `limit` of its sources at random, with about that many tokens in all their texts."""
        few = self.about(tokens, whole_groups=True)
        groups = np.unique(few.groups)
        few = few.where(np.isin(few.groups, groups[sample_rows(len(groups), limit)]))
        firsts, _, texts = texts_by_source(few.groups, few.values("text"))
        assert few.examples.sources is not None
        return few.examples.sources.select(firsts), texts

    def values(self, column: str) -> Any:
        return self.table.values(column, self.rows)

    def labels(self) -> list[str]:
        return self.table.labels(self.rows)

    def sample(self, column: str, limit: int) -> list[str]:
        return list(self.table.values(column, self.rows[sample_rows(len(self.rows), limit)]))


@dataclass
class TextDataset:
    train: Split
    held_out: Split
    digest: str
    origin: dict[str, Any]  # `path`, if the data was a local one, and `reading`
    personal_data: dict[str, int]  # the texts that hold each kind
    run_format: int = RUN_FORMAT
    held_out_seen: int = 0  # held-out rows that the model to be continued was trained on

    def training_hashes(self) -> TrainingHashes:
        known, table = np.unique(self.train.groups), self.train.table
        if self.personal_data and not table.has_images:  # a later run may read them redacted
            keys = self.train.values(table.key_column)
            known = np.union1d(known, loose_hashes(map(redact, keys), keep_marks=self.run_format > 1))
        return TrainingHashes(known, are_complete=True, lack_marks=self.run_format == 1)

    def labelled_splits(self) -> list[Split]:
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
            say(f"The model given as `init` was trained on {seen.sum():,} held-out texts, so its figures flatter it.")
        elif held_out.table is train.table:
            rows, all_groups = np.append(train.rows, held_out.rows), np.append(train.groups, held_out.groups)
            whole = Split(train.table, np.sort(rows), all_groups[np.argsort(rows)])
            chosen = np.isin(whole.groups, groups)
            self.train, self.held_out = whole.where(~chosen), whole.where(chosen)
        else:
            self.held_out = held_out.where(~seen)

    def tokenize(self, processor: Processor, max_length: int) -> None:
        for split in (self.train, self.held_out):
            split.examples = tokenize_table(split.table, split.rows, processor)
        self.drop_long_texts(max_length, max_length, "raise `max_length`")

    def drop_long_texts(self, max_length: int, max_source_length: int, remedy: str) -> None:
        kept = []
        for split, needed in ((self.train, MIN_TEXTS // 2), (self.held_out, 2)):
            fits = split.examples.fitting(max_length, max_source_length)
            if not fits.all():
                limit = max_length if split.examples.texts.lengths.max() > max_length else max_source_length
                first = next(split.where(~fits).values("line"))
                note = f"{(~fits).sum():,} texts of {split.table.name} (first at line {first}) are over {limit} tokens"
                if len(np.unique(split.groups[fits])) < needed:
                    raise InputError(f"{note}, which leaves too few. Split them into sentences, or {remedy}.")
                say(f"{note} and are left out, not cut. To use them, {remedy}.")
            kept.append(split.where(fits))
        self.train, self.held_out = kept

    def eval_dataset(self, tokens: float, known: TrainingHashes) -> EvalDataset:
        """About that many of the held-out tokens."""
        split = self.held_out.about(tokens, whole_groups=True)
        seen = int(were_trained_on(split.table, split.rows, known).sum()) if self.held_out_seen else 0
        return EvalDataset.at(split.table, split.rows, split.examples, trained_on=seen, trained_on_left_out=not seen)

    def training_sample(self, tokens: float) -> TrainingSample:
        """About that many of the training tokens."""
        split = self.train.about(tokens, whole_groups=True)
        texts, sources = (list(split.values(column)) for column in ("text", "source"))
        sample = TrainingSample(texts, split.examples.texts, len(split.rows) == len(self.train.rows), sources)
        if split.table.has_images:
            assert isinstance(split.examples.sources, ArrayRows)
            sample.pictured = first_copies(split.groups)
            sample.images = split.examples.sources.select(sample.pictured)
        return sample

    def save_origin(self, folder: Path) -> None:
        (folder / "run" / DATA_ORIGIN).write_text(json.dumps(self.origin))

    def compressed_nats(self) -> float:
        """The information in an average text, as a general-purpose compressor sees it."""
        texts = [text[:2000] for text in self.train.sample("text", 10_000)]
        return len(bz2.compress("\n".join(texts).encode())) * 8 * math.log(2) / len(texts)


def read_dataset(
    data: Any, validation: Any, args: TrainingArguments, paired: bool = False, run_format: int = RUN_FORMAT
) -> TextDataset:
    """`paired` asks for a source beside each text.

    A resumed run gives its `run_format`, to get the division that it began with.
    """
    opened = open_data(data, args.reading, paired)
    is_asked_for, validation_split = validation is not None, None
    if not is_asked_for:
        validation_split = opened.validation_split(args.reading.split or "train")
    elif isinstance(validation, str) and opened.has(validation) and not os.path.exists(validation):
        validation_split = validation
    if validation_split:
        validation = opened
    train = read_split(opened, "train", args.reading, paired, run_format)
    personal_data = dict(count_personal_data(train.table.readable_rows(train.rows)))
    if personal_data:
        say(
            f"Of these there are {personal_data_in_words(personal_data)}. The model may learn those by heart, so it "
            "cannot be pushed in public unasked. `redact=True` replaces them."
        )
    has_images = train.table.has_images
    limit, unit = (MAX_HELD_OUT_IMAGES, "images") if has_images else (MAX_HELD_OUT, "texts")
    if (distinct := len(np.unique(train.groups))) < MIN_TEXTS:
        raise InputError(
            f"{train.table.name} has {distinct} different {unit}, and training needs at "
            f"least {MIN_TEXTS}. A few thousand give a useful model; a .txt file holds one text a line."
        )
    held_out = None
    if validation is not None:
        reading = replace(args.reading, split=validation_split)
        held_out = _unseen_rows(read_split(validation, "validation", reading, paired, run_format), train, limit)
        if len(np.unique(held_out.groups)) < 2:
            problem = f"{held_out.table.name} has under two {unit} that are not in the training data."
            if is_asked_for:
                raise InputError(f"{problem} Give other validation data.")
            say(f"{problem} Some training {unit} are held out instead.")
            held_out = None
    if held_out is None:
        chosen = held_out_mask(train.groups, args.seed, limit=limit)
        train, held_out = train.where(~chosen), train.where(chosen)
    digest = hashlib.sha256()
    for split in (train, held_out):
        for values in (
            split.groups,
            hashes(split.values("text")),
            hashes(label or "" for label in split.values("label")),
        ):
            digest.update(values.tobytes())
    is_local = isinstance(data, str | os.PathLike) and Path(data).expanduser().exists()
    origin = {"path": str(Path(data).expanduser().resolve()) if is_local else None, "reading": asdict(args.reading)}
    return TextDataset(train, held_out, digest.hexdigest()[:16], origin, personal_data, run_format)


def _unseen_rows(validation: Split, train: Split, limit: int) -> Split:
    """Up to `limit` groups of it that are not in the training data."""
    if validation.table.has_images != train.table.has_images:
        raise InputError("The training and validation data must both be images, or both be text.")
    seen = np.isin(validation.groups, train.groups)
    if seen.any():
        say(f"{seen.sum():,} validation rows are in the training data too, and are not used for validation.")
    groups = np.unique(validation.groups[~seen])
    return validation.where(np.isin(validation.groups, groups[sample_rows(len(groups), limit)]))


def read_split(
    data: Any, split: str, reading: ReadOptions, paired: bool = False, run_format: int = RUN_FORMAT
) -> Split:
    table = read_table(data, reading, split, paired=paired)
    if table.source_column and not paired:
        kind = "images" if table.has_images else "pairs"
        raise InputError(f"{table.name} is read as {kind}, which only a captioner can use. Pass `task='caption'`.")
    rows = first_copies(row_hashes(table))
    notes = [f"Read {len(table):,} {'captions' if table.has_images else 'texts'}"]
    notes += [f" from {table.name}"] if table.name != IN_MEMORY else []
    notes += [f", column {table.text_column!r}"] if len(table.columns) > 1 and not table.has_images else []
    notes += [f"; removed {len(table) - len(rows):,} duplicates"] if len(rows) < len(table) else []
    notes += [f"; skipped {table.skipped_note()}"] if table.skipped else []
    notes += ["; replaced any addresses, telephone and card numbers"] if reading.redact else []
    say("".join(notes) + ".")
    if table.has_images:
        return _usable_images(table, rows, reading.skip_bad)
    keys = table.values(table.key_column, rows)
    return Split(table, rows, loose_hashes(keys, keep_marks=run_format > 1))


def _usable_images(table: Table, rows: np.ndarray, skip_bad: bool) -> Split:
    """Open every image before any training. Groups follow content, so a copy under another name is the same image."""
    paths = list(table.values("source", rows))
    contents, problems = inspect_images(paths, table.uncaptioned)
    refuse_bad_images(problems, skip_bad)
    usable = np.array([path in contents for path in paths])
    return Split(table, rows[usable], hashes(contents[path] for path in paths if path in contents))
