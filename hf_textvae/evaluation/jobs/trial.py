"""All that a job is tried with."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...data.dataset import ArrayRows, Examples, TokenRows
from ...data.holdout import sample_rows
from ...data.words import plain_words
from ...inference.scoring import sequence_losses
from ...inference.training_texts import TrainingHashes
from ...modeling.ngram import NgramForCausalLM
from ...modeling.processing import Processor, tokenizer_of
from ..dataset import EvalDataset
from ..kneser_ney import count_baseline
from ..output import EvalConfig, EvalOutput
from ..word_index import WordIndex
from .grading import Example

MAX_SAMPLE_TOKENS = 2_000_000  # beyond this, counting would take more memory than training did


@dataclass
class TrainingSample:
    """The model's training data, or as much of it as there is time for. The baselines learn from it."""

    texts: list[str]
    tokens: TokenRows
    is_whole: bool
    sources: list[str]  # a captioner's, for each text
    is_the_models: bool = True
    images: ArrayRows | None = None  # distinct ones
    pictured: np.ndarray | None = None  # for each of those, the place of a text


@dataclass
class Trial:
    model: Any  # a `TextModel` of the kind whose evaluator offers the job
    processor: Processor
    config: EvalConfig
    known: TrainingHashes
    dataset: EvalDataset
    output: EvalOutput
    train: TrainingSample | None

    def few_rows(self, most: int) -> np.ndarray:
        return sample_rows(len(self.dataset.texts), most, self.config.seed)

    @property
    def typical_samples(self) -> list[Example]:
        return [Example(None, text) for text in self.output.samples[:3]]

    @cached_property
    def vocabulary(self) -> set[str] | None:
        """None where it is not known, as with a pretrained decoder."""
        if self.train is None or not self.train.is_the_models or "decoder" in self.model.pretrained_parts():
            return None
        return set(plain_words(" ".join({word for text in self.train.texts for word in text.split()})))

    @cached_property
    def training_index(self) -> WordIndex | None:
        return WordIndex(self.train.texts) if self.train else None

    @cached_property
    def ngram(self) -> NgramForCausalLM | None:
        return count_baseline(self.train.tokens, tokenizer_of(self.processor), self.dataset) if self.train else None

    @cached_property
    def ngram_nats(self) -> np.ndarray | None:
        """Of each text."""
        return sequence_losses(self.ngram, Examples(self.dataset.examples.texts)) if self.ngram else None

    @property
    def ngram_name(self) -> str:
        assert self.ngram and self.train
        data = " of other data" if not self.train.is_the_models else " of part of the data" * (not self.train.is_whole)
        return f"a {self.ngram.config.order}-gram model{data}"
