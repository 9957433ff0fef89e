"""Word vectors from texts: word2vec by gensim, and latent semantic analysis by scikit-learn."""

import tempfile
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..inference.decoding import MAX_COUNT, check_count, check_seed
from ..modeling.errors import InputError
from ..progress import Progress
from .word_vectors import WordVectors, words_of

ALGORITHMS = ("cbow", "skip-gram")
USUAL_SIZE = 128
LARGE_CORPUS = 2_000_000  # words
WORDS_TO_TRAIN_ON = 20_000_000  # a small corpus is read more often, to come near this
TOO_FEW_WORDS = "The texts have too few words that occur {} times or more. Give more text, or a lower --min-count."


def has_gensim() -> bool:
    return find_spec("gensim") is not None


def word2vec(
    texts: Iterable[str],
    algorithm: str = "cbow",
    size: int = USUAL_SIZE,
    window: int = 8,
    epochs: int | None = None,
    min_count: int | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> WordVectors:
    """With negative sampling. Only one thread repeats exactly."""
    if algorithm not in ALGORITHMS:
        raise InputError(f"algorithm is {algorithm!r}; choose {' or '.join(ALGORITHMS)}.")
    _check_counts(seed, size=size, window=window, epochs=epochs, min_count=min_count)
    if not has_gensim():
        raise InputError("word2vec needs gensim. Run `pip install gensim`, on Python 3.13 or earlier.")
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


def lsa(texts: Iterable[str], size: int = USUAL_SIZE, min_count: int | None = None, seed: int = 0) -> WordVectors:
    """The leading singular vectors of the texts' TF-IDF matrix. `min_count` is in texts."""
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    _check_counts(seed, size=size, min_count=min_count)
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


def _check_counts(seed: int, **counts: Any) -> None:
    check_seed(seed)
    for name, value in counts.items():
        if value is not None:
            check_count(name, value, most=MAX_COUNT if name == "min_count" else 4096)
