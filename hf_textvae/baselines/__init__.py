"""The classics that are not configs of the decoder."""

from .array_run import train_autoencoder
from .ngram_run import build_ngram
from .word_runs import fit_lsa, train_word2vec
from .word_vectors import WordVectors

__all__ = ["WordVectors", "build_ngram", "fit_lsa", "train_autoencoder", "train_word2vec"]
