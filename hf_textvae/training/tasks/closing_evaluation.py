"""The last finishing steps of a text task: its figures, its jobs and its report, sized to the time that is left."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ...evaluation.jobs.grading import MIN_ITEMS
from ...evaluation.jobs.trial import MAX_SAMPLE_TOKENS, Trial
from ...evaluation.language import ngram_figures
from ...evaluation.output import EvalConfig
from ...publishing.report import render_report
from .base import FinishingStep

if TYPE_CHECKING:
    from .text import TextTask

MIN_JUDGED = 60  # texts, however little time is left; a verdict is worth a second
MIN_SAMPLE_TOKENS = 500_000  # for the baselines, which less would weaken
COUNTING_SPEED = 10  # counting this many tokens for each that could be trained on takes about a tenth of the time
PARAPHRASING_COST = 500  # tokens that could be trained on in the time that is left, for each that is paraphrased


class ClosingEvaluation:
    def __init__(self, task: TextTask) -> None:
        self.task, self.tokens = task, task.allowance()
        self.trial: Trial | None = None

    def steps(self) -> Iterator[FinishingStep]:
        yield "evaluating it", self._evaluate
        if (trial := self.trial) is None:
            return
        if self.task.evaluator.has_baselines and trial.train and trial.train.is_whole:
            yield "setting it beside an n-gram model", lambda: self._add_ngram_figures(trial)
        yield "drawing its report", lambda: self._draw_report(trial)

    def _evaluate(self) -> None:
        task, tokens, data = self.task, self.tokens, self.task.dataset
        sample = data.train.about(0.08 * tokens).examples
        task.summary.training_per_token = sum(task.mean_losses(sample)) / float(sample.texts.lengths.mean())

        least = MIN_JUDGED * task.held_out_tokens / task.slowdown
        held_out = data.eval_dataset(max(task.evaluated_share * tokens, least), task.trained_on)
        train = data.training_sample(np.clip(COUNTING_SPEED * tokens, MIN_SAMPLE_TOKENS, MAX_SAMPLE_TOKENS))
        config = self._config(len(held_out.texts))
        evaluator = task.evaluator(task.model, task.start.processor, config, task.trained_on, train)
        output = evaluator.evaluate_run(held_out, data.train.examples.texts, task.summary)
        task.figures, task.examples, self.trial = output.figures, output.examples, evaluator.trial

    def _config(self, count: int) -> EvalConfig:
        paraphrased = self.tokens / PARAPHRASING_COST / self.task.held_out_tokens
        return EvalConfig(
            samples=4,
            reconstructions=min(count // 2 + MIN_ITEMS, 500),
            drawn_texts=min(count // 4 + 10, 200),
            tried_texts=min(count // 4 + 2 * MIN_ITEMS, 100),
            paraphrased_texts=int(min(paraphrased, 4 * MIN_ITEMS)),
            deadline=self.task.deadline,
        )

    def _add_ngram_figures(self, trial: Trial) -> None:
        assert trial.ngram and trial.ngram_nats is not None
        figures = ngram_figures(trial.ngram.config.order, trial.ngram_nats, self.task.tokenizer, trial.dataset)
        self.task.figures |= figures
        self.task.summary.held_out = (self.task.summary.held_out or {}) | figures

    def _draw_report(self, trial: Trial) -> None:
        history = [entry.record() for entry in self.task.history]
        self.task.report = render_report(trial.model, trial.processor, trial.output, history, self.task.deadline)
