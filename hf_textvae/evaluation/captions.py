"""Figures for a captioner."""

from typing import Any

import numpy as np

from ..data.dataset import Examples, TokenRows
from ..data.words import plain_words
from ..inference.decoding import decode_sources, generation_kwargs
from ..inference.scoring import sequence_losses
from ..modeling.captioner import CaptionerModel
from .dataset import EvalDataset
from .evaluator import EvalOutput, Evaluator
from .latent import others
from .likelihood import is_lossless, per_word_and_byte, with_error
lazy from .text_metrics import caption_metrics


def source_gain(
    model: CaptionerModel, examples: Examples, owners: np.ndarray, own_losses: np.ndarray, seed: int
) -> np.ndarray:
    """For each text, the rise in its loss when it is given another source. `owners` numbers the distinct sources."""
    assert examples.sources is not None
    firsts = np.unique(owners, return_index=True)[1]
    swapped = examples.sources.select(firsts[others(len(firsts), seed)[owners]])
    return sequence_losses(model, Examples(examples.texts, swapped)) - own_losses


class CaptionEvaluator(Evaluator):
    model: CaptionerModel

    def methods(self, bleu: str) -> list[str]:
        form = "lower case, no punctuation" if self.model.config.reads_images else "lower case"
        return [*super().methods(bleu), f"text metrics: {self.config.num_beams} beams, {form}, {bleu}, all references"]

    def measure(self, dataset: EvalDataset) -> EvalOutput:
        model, tokenizer, config = self.model, self.tokenizer, self.config
        examples, texts, sources = dataset.examples, dataset.texts, dataset.sources
        assert examples.sources is not None
        _, firsts, owners = np.unique(np.array(sources, dtype=object), return_index=True, return_inverse=True)
        references: list[list[str]] = [[] for _ in firsts]
        for owner, text in zip(owners, texts, strict=True):
            references[owner].append(text)

        nll = sequence_losses(model, examples)
        distinct = examples.sources.select(firsts)
        options = generation_kwargs(config.num_beams, num_return_sequences=min(config.num_beams, 3))
        beams = decode_sources(model, tokenizer, distinct, options)
        written = [candidates[0].text for candidates in beams]
        faults = _faults(model, Examples(TokenRows.encode(written, tokenizer), distinct), examples, nll, owners)
        missed = [
            plain_words(text) not in map(plain_words, wanted) for text, wanted in zip(written, references, strict=True)
        ]
        faults = [fault if miss else None for fault, miss in zip(faults, missed, strict=True)]

        figures: dict[str, Any] = {
            "sources": len(firsts),
            **caption_metrics(written, references, drop_punctuation=model.config.reads_images),
            **with_error("source_gain", source_gain(model, examples, owners, nll, config.seed)),
            **with_error("nll", nll),
            **per_word_and_byte(nll, texts, is_lossless(tokenizer, examples, texts)),
            "distinct_outputs": len(set(written)) / len(written),
            "misses": sum(missed),
            "search_errors": faults.count("search"),
            "model_errors": faults.count("model"),
        }
        captions = [
            {"source": sources[firsts[row]], "beams": beams[row], "references": references[row], "fault": faults[row]}
            for row in np.argsort(firsts)
        ]
        return EvalOutput(figures, texts, captions=captions)


def _faults(
    model: CaptionerModel, written: Examples, wanted: Examples, nll: np.ndarray, owners: np.ndarray
) -> list[str | None]:
    """Search is at fault where a reference outscores its choice, by the score that it ranks with; else the model is."""
    penalty = model.generation_config.length_penalty
    penalty = 1.0 if penalty is None else penalty
    best_reference = np.full(len(written), -np.inf)
    np.maximum.at(best_reference, owners, -nll / wanted.texts.lengths**penalty)
    chosen = -sequence_losses(model, written) / written.texts.lengths**penalty
    return ["search" if better else "model" for better in best_reference > chosen + 1e-5]
