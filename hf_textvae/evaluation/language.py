"""Figures for a model that writes from nothing."""

from itertools import pairwise
from typing import Any

from transformers import PreTrainedTokenizerFast

from ..data.dataset import Examples, TokenRows
from ..data.words import split_words
from ..inference.decoding import generator_for, sample_texts
from .dataset import EvalDataset
from .evaluator import EvalOutput, Evaluator
from .kneser_ney import DEFAULT_ORDER, count_ngrams
from .likelihood import exact_likelihood, is_lossless

CHARACTER_ORDER = 10


class LanguageModelEvaluator(Evaluator):
    has_baselines = True

    def measure(self, dataset: EvalDataset) -> EvalOutput:
        lossless = is_lossless(self.tokenizer, dataset.examples, dataset.texts)
        return self.with_samples(EvalOutput(exact_likelihood(self.model, dataset.examples, dataset.texts, lossless)))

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


def ngram_figures(train: TokenRows, tokenizer: PreTrainedTokenizerFast, dataset: EvalDataset) -> dict[str, Any]:
    """The baseline: an n-gram model of a model's own training tokens, scored on the same texts."""
    examples, texts = Examples(dataset.examples.texts), dataset.texts
    order = CHARACTER_ORDER if examples.texts.lengths.sum() > 0.9 * sum(map(len, texts)) else DEFAULT_ORDER
    figures = exact_likelihood(
        count_ngrams(train, tokenizer, order), examples, texts, is_lossless(tokenizer, examples, texts)
    )
    return {"ngram_order": order} | {f"ngram_{name}": value for name, value in figures.items()}
