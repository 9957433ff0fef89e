"""Finding a saved model's training data again, for the baselines to learn from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hf_textvae_options import ReadOptions

from ..data.dataset import TokenRows
from ..data.holdout import first_copies, hashes, loose_hashes, row_hashes, sample_rows
from ..data.table import Table, read_table
from ..evaluation.dataset import EvalDataset, were_trained_on
from ..evaluation.jobs.trial import MAX_SAMPLE_TOKENS, TrainingSample
from ..inference.features import image_sources
from ..inference.training_texts import TrainingHashes
from ..modeling.captioner import CaptionerModel
from ..modeling.errors import InputError
from ..modeling.processing import Processor, tokenizer_of
from ..modeling.summary import TrainingSummary
from ..modeling.text_model import TextModel
from ..training.run_folder import DATA_ORIGIN, read_run_file, run_file

SAME_DATA = 0.95  # the share of a model's training texts that data must hold to be taken for its own
MAX_IMAGES = 1000  # each may cost a pass through the encoder


@dataclass
class TrainingTexts:
    table: Table
    rows: np.ndarray
    are_the_models: bool

    def rows_apart_from(self, dataset: EvalDataset) -> np.ndarray:
        """Unless they are the model's own, they may hold the very texts that are scored."""
        if self.are_the_models:
            return self.rows
        scored = loose_hashes(dataset.sources if self.table.source_column else dataset.texts)
        rows = self.rows[~np.isin(loose_hashes(self.table.values(self.table.key_column, self.rows)), scored)]
        if not len(rows):
            raise InputError(
                f"All texts of {self.table.name} are being evaluated. Give `baseline_data` the training data."
            )
        return rows

    def sample(
        self, model: TextModel, processor: Processor, dataset: EvalDataset, cache_dir: str | Path | None
    ) -> TrainingSample:
        table, every = self.table, self.rows_apart_from(dataset)
        rows = every[sample_rows(len(every), int(MAX_SAMPLE_TOKENS / dataset.examples.texts.lengths.mean()))]
        texts, sources = (list(table.values(column, rows)) for column in ("text", "source"))
        sample = TrainingSample(
            texts, TokenRows.encode(texts, tokenizer_of(processor)), len(rows) == len(every), sources
        )
        sample.is_the_models = self.are_the_models
        if table.has_images:
            assert isinstance(model, CaptionerModel)
            firsts = first_copies(hashes(sources))
            sample.pictured = firsts[sample_rows(len(firsts), MAX_IMAGES)]
            sample.images = image_sources(model, processor, [sources[row] for row in sample.pictured], cache_dir)
        return sample


def find_training_texts(
    model: TextModel, given: Any, data: Any, reading: ReadOptions, known: TrainingHashes
) -> TrainingTexts:
    """In `given`, else where the model's run read them, else in `data`."""
    origin = read_run_file(file, dict) if (file := run_file(model, DATA_ORIGIN)) else {}
    summary = TrainingSummary.of(model.config)
    expected = min(len(known), summary.training_texts or len(known))  # less those of a model that it continued
    as_in_the_run = [ReadOptions(**origin["reading"])] if origin else []
    reading = replace(reading, split=None)  # which was the one to evaluate on
    if given is not None:
        unsplit = [replace(options, split=None) for options in as_in_the_run]
        candidates = [(given, options) for options in dict.fromkeys([*as_in_the_run, *unsplit, reading])]
    else:
        candidates = [(origin["path"], options) for options in as_in_the_run if origin["path"]]
        candidates += [] if data is None else [(data, reading)]
    other, problem = None, None
    for source, options in candidates:
        try:
            unlabelled, paired = replace(options, label_column=None), model.config.is_encoder_decoder
            table = read_table(source, unlabelled, "train", paired=paired, usual_columns=summary.columns)
        except InputError as error:
            problem = error
            continue
        if table.has_images != model.config.reads_images:
            continue
        rows = first_copies(row_hashes(table))
        own = rows[were_trained_on(table, rows, known)]
        if expected and len(np.unique(loose_hashes(table.values(table.key_column, own)))) >= SAME_DATA * expected:
            return TrainingTexts(table, own, True)
        other = TrainingTexts(table, rows, False)
    if other is not None and (not len(known) or given is not None):
        return other
    if given is not None and problem is not None:
        raise problem
    raise InputError("The baselines need the model's training data, which was not found. Name it with `baseline_data`.")
