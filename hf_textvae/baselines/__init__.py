"""The classics that are not configs of the decoder. Each is a `Task`."""

from .autoencoder import train_autoencoder
from .ngram import build_ngram
from .word_fitting import fit_lsa, train_word2vec
from .word_vectors import WordVectors

__all__ = ["WordVectors", "build_ngram", "fit_lsa", "train_autoencoder", "train_word2vec"]
