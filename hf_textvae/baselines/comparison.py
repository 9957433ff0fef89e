"""The classics, fitted to a model's own training texts and scored on the texts that it is evaluated on."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.columns import ReadOptions
from ..data.holdout import first_copies, hashes, loose_hashes, sample_rows
from ..data.splits import find_splits
from ..data.table import Table, read_table
from ..data.tokens import TokenRows
from ..evaluation.assess import Material
from ..evaluation.latent_use import linear_probe
from ..evaluation.yardstick import ngram_figures
from ..inference.loading import task_of
from ..modeling.errors import InputError
from ..progress import say
from .word_fitting import has_gensim, lsa, word2vec

SAME_DATA = 0.95  # the share of a model's training texts that data must hold to be taken for its own
MOST_PROBE_TEXTS = 200_000  # to fit word vectors on


def find_training_texts(
    given: Any,
    data: Any,
    origin: dict[str, Any],
    seen: np.ndarray | None,
    reading: ReadOptions,
    columns: dict[str, str],
) -> tuple[Table, np.ndarray]:
    """In `given`, else where the run read them, else in `data`. `seen` are their hashes."""

    def candidates() -> Iterator[tuple[Any, ReadOptions]]:
        if origin.get("path"):
            yield origin["path"], ReadOptions(**origin["reading"])
        if seen is not None or "train" in (find_splits(data) or {}):
            yield data, reading

    for source, options in candidates() if given is None else [(given, reading)]:
        try:
            table = read_table(source, replace(options, label_column=None), "train", usual_columns=columns)
        except InputError:
            if given is not None:
                raise
            continue
        rows = first_copies(hashes(table.values("text")))
        found = loose_hashes(table.values("text", rows))
        if seen is not None and np.isin(seen, found).mean() >= SAME_DATA:
            return table, rows[np.isin(found, seen)]
        if seen is None or given is not None:
            say(f"The baselines learn from all of {table.name}, which may not be what the model learnt from.")
            return table, rows
    raise InputError("The baselines need the model's training data, which was not found. Name it with --baseline-data.")


def baseline_figures(
    model: Any, tokenizer: Any, material: Material, table: Table, rows: np.ndarray, seed: int
) -> dict[str, Any]:
    """The word vectors have as many numbers as the model's code."""
    figures = ngram_figures(TokenRows.encode(table.values("text", rows), tokenizer), tokenizer, material)
    figures |= {"baseline_texts": len(rows), "lsa_probe_accuracy": None, "word2vec_probe_accuracy": None}
    if task_of(model) != "vae":
        return figures
    if not any(material.labels):
        say("To set the codes beside LSA and word2vec too, name a column of classes with --label-column.")
        return figures
    fits: dict[str, Any] = {"lsa": lsa}
    if has_gensim():
        fits["word2vec"] = lambda texts, **options: word2vec(texts, threads=1, **options)
    else:
        say("word2vec is left out. It needs `pip install gensim`.")
    rows = rows[sample_rows(len(rows), MOST_PROBE_TEXTS)]
    for name, fit in fits.items():
        codes = fit(table.values("text", rows), size=model.config.latent_size, seed=seed).embed(material.texts)
        # At unit variance, like a VAE's codes, or the probe's penalty would hold them back.
        probe = linear_probe(codes / codes.std(0).clip(min=1e-9), material.labels)
        figures[f"{name}_probe_accuracy"] = probe["probe_accuracy"]
    return figures
