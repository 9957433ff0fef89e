"""Word vectors from texts: word2vec by gensim, and latent semantic analysis by scikit-learn."""

import os
import tempfile
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hf_textvae_options import LSA_OPTIONS, WORD2VEC_OPTIONS

from ..modeling.errors import InputError
from ..modeling.provenance import short_digest
from ..progress import Progress
from ..training.arguments import given_options
from ..training.dataset import read_split
from ..training.tasks.base import Task
from ..training.train import run
from .word_vectors import WordVectors, words_of

DEFAULT_SIZE = 128
LARGE_CORPUS = 2_000_000  # words
WORDS_TO_TRAIN_ON = 20_000_000  # a small corpus is read more often, to come near this
TOO_FEW_WORDS = "The texts have too few words that occur {} times or more. Give more text, or a lower `min_count`."


def train_word2vec(data: Any, out: str | os.PathLike[str], *, overwrite: bool = False, **options: Any) -> WordVectors:
    """Train word vectors with gensim.

    Args:
        data, out, overwrite: As for `train`.
        options: Those of `textvae baseline word2vec`, such as `algorithm`, `size` and `window`.

    Example:
        >>> vectors = train_word2vec("reviews.txt", "runs/word2vec", size=16)
    """
    return WordVectors.from_pretrained(run(Word2VecTask, given_options(options), data, out, overwrite=overwrite).out)


def fit_lsa(data: Any, out: str | os.PathLike[str], *, overwrite: bool = False, **options: Any) -> WordVectors:
    """Find word vectors by latent semantic analysis.

    Args:
        data, out, overwrite: As for `train`.
        options: Those of `textvae baseline lsa`, such as `size` and `min_count`.

    Example:
        >>> vectors = fit_lsa("reviews.txt", "runs/lsa", size=16)
    """
    return WordVectors.from_pretrained(run(LSATask, given_options(options), data, out, overwrite=overwrite).out)


class LSATask(Task):
    options = LSA_OPTIONS

    def read_data(self, data: Any, validation: Any, run_format: int) -> str:
        self.train = read_split(data, "train", self.args.reading)
        return short_digest(self.train.groups.tobytes())

    def prepare(self, resumed: dict[str, Any] | None) -> None:
        self.vectors = lsa(self.train.values("text"), seed=self.args.seed, **self.args.overrides)

    def save(self, folder: Path) -> None:
        self.vectors.save(folder)


class Word2VecTask(LSATask):
    options = WORD2VEC_OPTIONS

    def prepare(self, resumed: dict[str, Any] | None) -> None:
        self.vectors = word2vec(self.train.values("text"), seed=self.args.seed, **self.args.overrides)


def has_gensim() -> bool:
    return find_spec("gensim") is not None


def word2vec(
    texts: Iterable[str],
    algorithm: str = "cbow",
    size: int = DEFAULT_SIZE,
    window: int = 8,
    epochs: int | None = None,
    min_count: int | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> WordVectors:
    """With negative sampling. Only one thread repeats exactly."""
    if not has_gensim():
        raise InputError(
            "word2vec needs gensim. Run `pip install gensim`; if that has no build for this Python, use `lsa`."
        )
    from gensim.models import Word2Vec
    from gensim.models.callbacks import CallbackAny2Vec

    with tempfile.TemporaryDirectory(prefix="textvae-") as folder:
        corpus, total = Path(folder, "words.txt"), 0  # from a file, gensim's threads never wait for Python
        with corpus.open("w", encoding="utf-8") as file:
            for words in map(words_of, texts):
                total += len(words)
                print(" ".join(words), file=file)
        is_large, skips = total >= LARGE_CORPUS, algorithm == "skip-gram"
        model = Word2Vec(
            sg=skips,
            vector_size=size,
            window=window,
            epochs=epochs or int(np.clip(WORDS_TO_TRAIN_ON / max(total, 1), 5, 30)),
            min_count=min_count or (5 if is_large else 2),
            alpha=0.025 if skips else 0.05,
            negative=5 if skips else 10,
            sample=1e-4 if is_large else 1e-3,
            seed=seed,
            workers=threads or torch.get_num_threads(),
        )
        model.build_vocab(corpus_file=str(corpus))
        if len(model.wv) < 2:
            raise InputError(TOO_FEW_WORDS.format(model.min_count))
        with Progress("Training word2vec", model.epochs) as progress:
            ticker = CallbackAny2Vec()
            ticker.on_epoch_end = lambda _: progress.advance(1)
            model.train(corpus_file=str(corpus), total_words=total, epochs=model.epochs, callbacks=[ticker])
    return WordVectors(model.wv.index_to_key, model.wv.vectors, np.ones(len(model.wv), np.float32))


def lsa(texts: Iterable[str], size: int = DEFAULT_SIZE, min_count: int | None = None, seed: int = 0) -> WordVectors:
    """The leading singular vectors of the texts' TF-IDF matrix. `min_count` is in texts."""
    from sklearn.decomposition import TruncatedSVD  # slow to import
    from sklearn.feature_extraction.text import TfidfVectorizer

    counter = TfidfVectorizer(analyzer=words_of, min_df=min_count or 2, dtype=np.float32)
    try:
        matrix = counter.fit_transform(texts)
        axes = TruncatedSVD(min(size, *matrix.shape), random_state=seed).fit(matrix).components_
    except ValueError as error:
        raise InputError(TOO_FEW_WORDS.format(counter.min_df)) from error
    order = np.argsort(counter.idf_, kind="stable")
    return WordVectors(
        counter.get_feature_names_out()[order].tolist(), axes.T[order], counter.idf_[order].astype(np.float32)
    )
