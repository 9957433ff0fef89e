"""A whole evaluation: figures, their protocol and the verdict. Each kind of model has its `Evaluator`."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from transformers import PreTrainedTokenizerFast

from ..data.dataset import TokenRows
from ..data.words import split_words
from ..inference.training_texts import TrainingHashes
from ..modeling.provenance import short_digest, vocabulary_digest
from ..modeling.summary import TrainingSummary
from ..modeling.text_model import TextModel
from .counting import counting_losses
from .dataset import EvalDataset
from .verdict import Losses, judge


@dataclass
class EvalOutput:
    """`figures` holds numbers and words of our own. The other fields quote the data, and serve the report."""

    figures: dict[str, Any]
    texts: list[str] = field(default_factory=list)
    labels: list[str | None] = field(default_factory=list)
    means: np.ndarray | None = None
    reconstructions: list[tuple[str, str]] = field(default_factory=list)
    samples: list[str] = field(default_factory=list)
    captions: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class EvalConfig:
    """How much work an evaluation does."""

    samples: int = 16  # importance samples a text
    reconstructions: int = 2000
    drawn_texts: int = 500
    num_beams: int | None = None  # by default the model's own
    seed: int = 0


class Evaluator(ABC):
    has_baselines = False  # whether a model that reads no source says anything of this one

    def __init__(
        self, model: TextModel, tokenizer: PreTrainedTokenizerFast, config: EvalConfig, known: TrainingHashes
    ) -> None:
        self.model, self.tokenizer, self.config, self.known = model, tokenizer, config, known

    @abstractmethod
    def measure(self, dataset: EvalDataset) -> EvalOutput: ...

    def methods(self, bleu: str) -> list[str]:
        """For the protocol. `bleu` names the way in which that is computed."""
        return ["nll: exact for the tokenizer's segmentation"]

    def evaluate(self, dataset: EvalDataset) -> EvalOutput:
        return self._with_verdict(self._figures(dataset), dataset, TrainingSummary.of(self.model.config))

    def evaluate_run(self, held_out: EvalDataset, train: TokenRows, summary: TrainingSummary) -> EvalOutput:
        """At the end of a run, whose summary gets the figures that later verdicts rest on."""
        output = self._figures(held_out)
        counted = counting_losses(train, held_out.examples.texts, len(self.tokenizer))
        summary.unigram_per_token, summary.bigram_per_token = counted
        summary.held_out_per_token = asdict(Losses.of(output.figures))
        output = self._with_verdict(output, held_out, summary)
        summary.held_out = {name: value for name, value in output.figures.items() if name != "kl_per_dimension"}
        return output

    def _figures(self, dataset: EvalDataset) -> EvalOutput:
        output = self.measure(dataset)
        output.figures = {
            "task": self.model.task,
            "protocol": self._protocol(dataset.texts),
            "texts": len(dataset.examples),
            "tokens": int(dataset.examples.texts.lengths.sum()),
            "too_long": dataset.too_long,
            "trained_on": dataset.trained_on,
            "trained_on_left_out": dataset.trained_on_left_out,
            "training_texts_known": self.known.are_complete,
            **output.figures,
        }
        return output

    def _with_verdict(self, output: EvalOutput, dataset: EvalDataset, summary: TrainingSummary) -> EvalOutput:
        own_unigram, _ = counting_losses(dataset.examples.texts, dataset.examples.texts, len(self.tokenizer))
        output.figures = judge(output.figures, summary, own_unigram) | output.figures
        return output

    def _protocol(self, texts: list[str]) -> str:
        kind = TrainingSummary.of(self.model.config).settings.get("tokenizer", self.model.backend.tokenizer_kind)
        is_spaced = all(split_words(text) == text.split() for text in texts)
        unspaced = "" if is_spaced else " or character of a script without spaces"
        digest = short_digest("\n".join(texts).encode())[:12]
        from .text_metrics import bleu_tokenizer  # slow to import

        parts = [
            *self.methods(f"sacreBLEU {bleu_tokenizer(texts)}"),
            f"perplexity: per white-space word{unspaced}, end of text counted",
            f"tokenizer {kind}, {len(self.tokenizer)} tokens, sha256 {vocabulary_digest(self.tokenizer)}",
            f"data {len(texts)} texts, sha256 {digest}",
            f"seed {self.config.seed}",
        ]
        return "; ".join(parts)
