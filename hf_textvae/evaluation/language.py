"""Figures for a model that writes from nothing."""

from itertools import pairwise
from typing import Any

import numpy as np
from transformers import PreTrainedTokenizerFast

from ..data.words import split_words
from ..inference.decoding import generator_for, sample_texts
from ..inference.scoring import sequence_losses
from .dataset import EvalDataset
from .evaluator import Evaluator
from .jobs.likelihood import likelihood
from .jobs.sample import sample
from .likelihood import is_lossless, likelihood_figures
from .output import EvalOutput


class LanguageModelEvaluator(Evaluator):
    has_baselines = True
    jobs = {"likelihood": likelihood, "sample": sample}

    def measure(self, dataset: EvalDataset) -> EvalOutput:
        lossless = is_lossless(self.tokenizer, dataset.examples, dataset.texts)
        nats = sequence_losses(self.model, dataset.examples)
        return self.with_samples(EvalOutput(likelihood_figures(nats, dataset.texts, lossless), nats=nats))

    def with_samples(self, output: EvalOutput) -> EvalOutput:
        """Drawn as `sample` does by default. A copy matches a training text but for case, spacing and punctuation."""
        options = {"generator": generator_for(self.config.seed)}
        output.samples = samples = sample_texts(self.model, self.tokenizer, self.config.drawn_texts, options)
        pairs = [pair for words in map(split_words, samples) for pair in pairwise(words)]
        output.figures |= {
            "drawn_texts": len(samples),
            "distinct_samples": len(set(samples)) / len(samples),
            "distinct_bigrams": len(set(pairs)) / len(pairs) if pairs else None,
            "copied_samples": float(self.known.contain(samples).mean()) if self.known.are_complete else None,
        }
        return output


def ngram_figures(
    order: int, nats: np.ndarray, tokenizer: PreTrainedTokenizerFast, dataset: EvalDataset
) -> dict[str, Any]:
    """Of the baseline, an n-gram model of a model's own training tokens. `nats` are its losses on the same texts."""
    figures = likelihood_figures(nats, dataset.texts, is_lossless(tokenizer, dataset.examples, dataset.texts))
    return {"ngram_order": order} | {f"ngram_{name}": value for name, value in figures.items()}
