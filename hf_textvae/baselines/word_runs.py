"""Fitting word vectors to data, into a folder."""

import os
from collections.abc import Callable
from typing import Any

from ..data.columns import ReadOptions
from ..training.corpus import read_part
from ..training.run_folder import RunFolder
from ..training.settings import Settings
from .word_fitting import lsa, word2vec
from .word_vectors import WordVectors


def train_word2vec(data: Any, out: str | os.PathLike[str], *, overwrite: bool = False, **options: Any) -> WordVectors:
    """`options` are `algorithm`, `size`, `window`, `epochs`, `min_count`, `seed`, and those for reading."""
    return _run(word2vec, data, RunFolder(out), overwrite, options)


def fit_lsa(data: Any, out: str | os.PathLike[str], *, overwrite: bool = False, **options: Any) -> WordVectors:
    """`options` are `size`, `min_count`, `seed`, and those for reading."""
    return _run(lsa, data, RunFolder(out), overwrite, options)


def _run(
    fit: Callable[..., WordVectors], data: Any, folder: RunFolder, overwrite: bool, options: dict[str, Any]
) -> WordVectors:
    reading = {name: options.pop(name) for name in ReadOptions.__dataclass_fields__ if name in options}
    with folder.locked():
        folder.check(False, overwrite)
        vectors = fit(read_part(data, "train", Settings.from_options(reading)).values("text"), **options)
        with folder.publishing() as stage:
            vectors.save(stage)
    return vectors
