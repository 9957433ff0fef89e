"""Figures for a captioner."""

from statistics import fmean
from typing import Any

import numpy as np

from ..data.dataset import Examples
from ..data.words import plain_words, repeats_words
from ..inference.captioning import Writer, decode_sources, usual_beams, written_pairs
from ..inference.confidence import Reading, confidences, read_pairs
from ..inference.decoding import generation_kwargs
from ..inference.scoring import sequence_losses
from ..modeling.source_conditioned import SourceConditionedModel
from .dataset import EvalDataset, texts_by_source
from .evaluator import Evaluator
from .jobs.caption import caption
from .latent import others
from .likelihood import is_lossless, per_word_and_byte, with_error
from .output import EvalOutput


def source_gain(
    model: SourceConditionedModel, examples: Examples, owners: np.ndarray, own_losses: np.ndarray, seed: int
) -> np.ndarray:
    """For each text, the rise in its loss when it is given another source. `owners` numbers the distinct sources."""
    assert examples.sources is not None
    firsts = np.unique(owners, return_index=True)[1]
    swapped = examples.sources.select(firsts[others(len(firsts), seed)[owners]])
    return sequence_losses(model, Examples(examples.texts, swapped)) - own_losses


class CaptionEvaluator(Evaluator):
    model: SourceConditionedModel
    jobs = {"caption": caption}

    @property
    def num_beams(self) -> int:
        return self.config.num_beams or usual_beams(self.model)

    def methods(self, bleu: str) -> list[str]:
        form = "lower case, no punctuation" if self.model.config.reads_images else "lower case"
        search = f"{self.num_beams} beams" + " ranked by consensus" * bool(
            self.model.config.consensus and self.num_beams > 1
        )
        return [*super().methods(bleu), f"text metrics: {search}, {form}, {bleu}, all references"]

    def measure(self, dataset: EvalDataset) -> EvalOutput:
        model, tokenizer, config = self.model, self.tokenizer, self.config
        examples, texts, sources = dataset.examples, dataset.texts, dataset.sources
        assert examples.sources is not None
        firsts, owners, references = texts_by_source(np.array(sources, dtype=object), texts)
        nll = sequence_losses(model, examples)
        distinct = examples.sources.select(firsts)
        options = generation_kwargs(self.num_beams, num_return_sequences=min(self.num_beams, 3))
        if model.config.by_sentence:
            beams = Writer(model, tokenizer, options).write([sources[row] for row in firsts])
        else:
            beams = decode_sources(model, tokenizer, distinct, options)
        written = [candidates[0].text for candidates in beams]
        pairs = written_pairs(model, tokenizer, written, distinct)
        reading = read_pairs(model, pairs)
        faults = _faults(model, reading.fluency, pairs, examples, nll, owners)
        missed = [
            plain_words(text) not in map(plain_words, wanted) for text, wanted in zip(written, references, strict=True)
        ]
        faults = [fault if miss else None for fault, miss in zip(faults, missed, strict=True)]

        from .text_metrics import RougeL, caption_metrics  # slow to import

        figures: dict[str, Any] = {
            "sources": len(firsts),
            **caption_metrics(written, references, drop_punctuation=model.config.reads_images),
            **with_error("source_gain", source_gain(model, examples, owners, nll, config.seed)),
            **with_error("nll", nll),
            **per_word_and_byte(nll, texts, is_lossless(tokenizer, examples, texts)),
            "distinct_outputs": len(set(written)) / len(written),
            "repeating_outputs": fmean(map(repeats_words, written)),
            "repeating_references": fmean(map(repeats_words, texts)),
            **_confidence_figures(model, reading, RougeL.each(written, references)),
            "misses": sum(missed),
            "search_errors": faults.count("search"),
            "model_errors": faults.count("model"),
        }
        captions = [
            {
                "row": firsts[row],
                "source": sources[firsts[row]],
                "beams": beams[row],
                "references": references[row],
                "fault": faults[row],
            }
            for row in np.argsort(firsts)
        ]
        return EvalOutput(figures, texts, captions=captions)


def _confidence_figures(model: SourceConditionedModel, reading: Reading, overlaps: np.ndarray) -> dict[str, float]:
    """Its mean, to set beside ROUGE-L, and the ROUGE-L of the texts in its upper and its lower half."""
    if (model.config.confidence or {}).get("file") not in model.attached:
        return {}
    confidence, unfamiliar = confidences(model, reading)
    lower, upper = np.array_split(overlaps[confidence.argsort(kind="stable")], 2)
    return {
        "confidence": float(confidence.mean()),
        "rouge_l_most_confident": 100 * float(upper.mean()),
        "rouge_l_least_confident": 100 * float(lower.mean()),
        "unfamiliar_sources": float(unfamiliar.mean()),
    }


def _faults(
    model: SourceConditionedModel,
    fluency: np.ndarray,
    written: Examples,
    wanted: Examples,
    nll: np.ndarray,
    owners: np.ndarray,
) -> list[str | None]:
    """Search is at fault where a reference outscores its choice, by the score that it ranks with; else the model is."""
    penalty = model.generation_config.length_penalty
    penalty = 1.0 if penalty is None else penalty
    best_reference = np.full(len(written), -np.inf)
    np.maximum.at(best_reference, owners, -nll / wanted.texts.lengths**penalty)
    chosen = fluency * written.texts.lengths ** (1.0 - penalty)
    is_missed = (best_reference > chosen + 1e-5) & (not model.config.consensus)  # which passes over likelier texts
    return ["search" if missed else "model" for missed in is_missed]
