"""Every option of a run, in one table. It is apart from hf_textvae so that `textvae --help` need not load torch."""

from .baselines import AUTOENCODER_OPTIONS, LSA_OPTIONS, NGRAM_OPTIONS, WORD2VEC_OPTIONS
from .option import Option, Setup, flag
from .training import (
    BUDGETS,
    DEFAULT_MINUTES,
    READING_OPTIONS,
    TRAINING_OPTIONS,
    Hyperparameters,
    OptimizerConfig,
    ReadOptions,
    TrainingArguments,
)

__all__ = [
    "AUTOENCODER_OPTIONS",
    "BUDGETS",
    "DEFAULT_MINUTES",
    "LSA_OPTIONS",
    "NGRAM_OPTIONS",
    "READING_OPTIONS",
    "TRAINING_OPTIONS",
    "WORD2VEC_OPTIONS",
    "Hyperparameters",
    "OptimizerConfig",
    "Option",
    "ReadOptions",
    "Setup",
    "TrainingArguments",
    "flag",
]
