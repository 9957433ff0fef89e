"""The classics, fitted to a model's own training texts and scored on the texts that it is evaluated on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from transformers import PreTrainedTokenizerFast

from hf_textvae_options import ReadOptions

from ..data.dataset import TokenRows
from ..data.holdout import first_copies, hashes, loose_hashes, sample_rows
from ..data.readers.opening import open_data
from ..data.table import Table, read_table
from ..evaluation.dataset import EvalDataset, were_trained_on
from ..evaluation.language import ngram_figures
from ..evaluation.latent import linear_probe
from ..inference.training_texts import TrainingHashes
from ..modeling.errors import InputError
from ..modeling.summary import TrainingSummary
from ..modeling.text_model import TextModel
from ..progress import say
from ..training.run_folder import DATA_ORIGIN, read_run_file, run_file
from .word_fitting import has_gensim, lsa, word2vec

SAME_DATA = 0.95  # the share of a model's training texts that data must hold to be taken for its own
MAX_PROBE_TEXTS = 200_000  # to fit word vectors on


@dataclass
class TrainingTexts:
    table: Table
    rows: np.ndarray
    are_the_models: bool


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
        candidates += [(data, reading)] if len(known) or open_data(data, reading).has("train") else []
    other, problem = None, None
    for source, options in candidates:
        try:
            table = read_table(source, replace(options, label_column=None), "train", usual_columns=summary.columns)
        except InputError as error:
            problem = error
            continue
        rows = first_copies(hashes(table.values("text")))
        own = rows[were_trained_on(table, rows, known)]
        if expected and len(np.unique(loose_hashes(table.values("text", own)))) >= SAME_DATA * expected:
            return TrainingTexts(table, own, True)
        other = TrainingTexts(table, rows, False)
    if other is not None and (not len(known) or given is not None):
        return other
    if given is not None and problem is not None:
        raise problem
    raise InputError("The baselines need the model's training data, which was not found. Name it with `baseline_data`.")


def baseline_figures(
    model: TextModel, tokenizer: PreTrainedTokenizerFast, dataset: EvalDataset, train: TrainingTexts, seed: int
) -> dict[str, Any]:
    """The word vectors have as many numbers as the model's latent."""
    table, rows = train.table, train.rows
    if not train.are_the_models:  # so they may hold the very texts that are scored
        rows = rows[~np.isin(loose_hashes(table.values("text", rows)), loose_hashes(dataset.texts))]
        if not len(rows):
            raise InputError(f"All texts of {table.name} are being evaluated. Give `baseline_data` the training data.")
    whose = "the model's own" if train.are_the_models else "not known to be the model's own"
    figures = ngram_figures(TokenRows.encode(table.values("text", rows), tokenizer), tokenizer, dataset)
    figures |= {
        "baseline_texts": f"{len(rows)} texts, {whose}",
        "lsa_probe_accuracy": None,
        "word2vec_probe_accuracy": None,
    }
    if (size := getattr(model.config, "latent_size", None)) is None:
        return figures
    if not any(dataset.labels):
        say("To set the latents beside LSA and word2vec too, name a column of classes with `label_column`.")
        return figures
    fits: dict[str, Any] = {"lsa": lsa}
    if has_gensim():
        fits["word2vec"] = lambda texts, **options: word2vec(texts, threads=1, **options)
    else:
        say("word2vec is left out. It needs `pip install gensim`.")
    rows = rows[sample_rows(len(rows), MAX_PROBE_TEXTS)]
    for name, fit in fits.items():
        try:
            vectors = fit(table.values("text", rows), size=size, seed=seed).embed(dataset.texts)
        except InputError:
            say(f"{name} is left out, since too few words occur twice.")
            continue
        # At unit variance, like a VAE's latents, or the probe's penalty would hold them back.
        probe = linear_probe(vectors / vectors.std(0).clip(min=1e-9), dataset.labels)
        figures[f"{name}_probe_accuracy"] = probe["probe_accuracy"]
    return figures
