"""A whole evaluation: figures, their protocol and the verdict. Each kind of model has its `Evaluator`."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, ClassVar

from ..data.dataset import TokenRows
from ..data.words import split_words
from ..inference.training_texts import TrainingHashes
from ..modeling.processing import Processor, tokenizer_of
from ..modeling.provenance import short_digest, vocabulary_digest
from ..modeling.summary import TrainingSummary
from ..modeling.text_model import TextModel
from .advice import advise
from .counting import counting_losses
from .dataset import EvalDataset
from .jobs.grading import NO_TIME, Grade, Job
from .jobs.trial import TrainingSample, Trial
from .output import EvalConfig, EvalOutput
from .verdict import Losses, judge


class Evaluator(ABC):
    has_baselines = False  # whether a model that reads no source says anything of this one
    # Those that such a model may offer, the cheapest first.
    jobs: ClassVar[dict[str, Callable[[Trial], Job]]] = {}
    instant_jobs: ClassVar[tuple[str, ...]] = ()  # that are tried even past the deadline

    def __init__(
        self,
        model: TextModel,
        processor: Processor,
        config: EvalConfig,
        known: TrainingHashes,
        train: TrainingSample | None = None,
    ) -> None:
        self.model, self.processor, self.config, self.known, self.train = model, processor, config, known, train
        self.tokenizer = tokenizer_of(processor)
        self.trial: Trial | None = None  # of the last evaluation, with the baselines that it made

    @abstractmethod
    def measure(self, dataset: EvalDataset) -> EvalOutput: ...

    def methods(self, bleu: str) -> list[str]:
        """For the protocol. `bleu` names the way in which that is computed."""
        return ["nll: exact for the tokenizer's segmentation"]

    def main_job(self, figures: dict[str, Any], summary: TrainingSummary) -> str | None:
        """The one that the verdict rests on."""
        return next(iter(self.jobs), None)

    def offered_jobs(self, main: str | None) -> list[str]:
        return list(self.jobs)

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
        self.trial = trial = Trial(self.model, self.processor, self.config, self.known, dataset, output, self.train)
        main = self.main_job(output.figures, summary)
        jobs = self._try_jobs(trial, main)
        output.examples = next((job.examples for job in jobs.values() if job.examples), [])
        figures = {"main_job": main, "jobs": self._records(jobs, summary)} | output.figures
        own_unigram, _ = counting_losses(dataset.examples.texts, dataset.examples.texts, len(self.tokenizer))
        figures = judge(figures, summary, own_unigram) | figures
        output.figures = figures | advise(figures, summary, dataset)
        return output

    def _try_jobs(self, trial: Trial, main: str | None) -> dict[str, Job]:
        """The main one first."""
        found = {}
        for name in sorted(self.offered_jobs(main), key=lambda name: name != main):
            is_due = name in (main, *self.instant_jobs) or time.monotonic() < self.config.deadline
            found[name] = self.jobs[name](trial) if is_due else Job(NO_TIME)
        return found

    def _records(self, jobs: dict[str, Job], summary: TrainingSummary) -> dict[str, dict[str, Any]]:
        """The run's own result stands where these texts give no grade, or a higher one without the baselines."""
        records, of_run = {}, (summary.held_out or {}).get("jobs") or {}
        for name, job in jobs.items():
            records[name] = job.record() | {"from_run": False}
            if earlier := of_run.get(name, {}).get("grade"):
                lacks_baselines = self.train is None and name not in self.instant_jobs
                is_flattered = lacks_baselines and (job.grade or 0) > Grade[earlier.upper()]
                if job.grade is None or is_flattered:
                    records[name] = of_run[name] | {"from_run": True}
        return records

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
