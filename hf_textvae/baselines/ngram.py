"""An n-gram model, counted into a folder like any other model's."""

import math
import os
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from hf_textvae_options import NGRAM_OPTIONS

from ..data.tokenizer import tokenizer_for
from ..evaluation.jobs.trial import MAX_SAMPLE_TOKENS
from ..evaluation.kneser_ney import DEFAULT_ORDER, count_ngrams
from ..evaluation.language import LanguageModelEvaluator
from ..evaluation.output import EvalConfig
from ..modeling.provenance import Provenance
from ..modeling.summary import TrainingSummary
from ..publishing.report import render_report
from ..publishing.saving import write_model
from ..training.arguments import given_options
from ..training.dataset import read_dataset
from ..training.model_init import sampling_config, vocabulary_options
from ..training.tasks.base import FinishingStep, Task
from ..training.tasks.text import run_facts
from ..training.train import TrainingResult, run


def build_ngram(
    data: Any,
    out: str | os.PathLike[str],
    order: int = DEFAULT_ORDER,
    *,
    validation: Any = None,
    overwrite: bool = False,
    **options: Any,
) -> TrainingResult:
    """Count an interpolated modified Kneser-Ney model. Data is read, tokenized and held out as by `train`.

    Args:
        data, out, validation, overwrite: As for `train`.
        order: Tokens in the longest n-gram.
        options: Those of `textvae baseline ngram`, such as `tokenizer`.

    Example:
        >>> result = build_ngram("reviews.txt", "runs/trigrams", order=3)
    """
    return run(
        NgramTask, given_options(options | {"order": order}), data, out, validation=validation, overwrite=overwrite
    )


class NgramTask(Task):
    options = NGRAM_OPTIONS

    def read_data(self, data: Any, validation: Any, run_format: int) -> str:
        self.dataset = read_dataset(data, validation, self.args)
        return self.dataset.digest

    def prepare(self, resumed: dict[str, Any] | None) -> None:
        dataset, asked, order = self.dataset, vocabulary_options(self.args), self.args.overrides["order"]
        self.tokenizer = tokenizer_for(dataset.train.table, dataset.train.rows, *asked.values())
        dataset.tokenize(self.tokenizer, asked["max_length"])
        self.texts, self.trained_on = dataset.train.examples.texts, dataset.training_hashes()
        self.model = count_ngrams(self.texts, self.tokenizer, order, max_position_embeddings=asked["max_length"])
        self.model.generation_config = sampling_config(self.model, self.tokenizer, self.texts)
        self.model.config.provenance = asdict(Provenance(personal_data=dataset.personal_data, data_was_counted=True))
        settings = {"order": order} | asked | {"vocab_size": len(self.tokenizer)}
        facts = asdict(replace(run_facts(self.args), task=None, settings=settings))
        self.summary = TrainingSummary(
            **facts, command="baseline ngram", training_texts=len(self.texts), seed=self.args.seed
        )
        self.summary.store(self.model.config)

    def finishing_steps(self) -> Iterator[FinishingStep]:
        yield "evaluating it and drawing its report", self._evaluate

    def _evaluate(self) -> None:
        config, train = EvalConfig(drawn_texts=100), self.dataset.training_sample(MAX_SAMPLE_TOKENS)
        evaluator = LanguageModelEvaluator(self.model, self.tokenizer, config, self.trained_on, train)
        output = evaluator.evaluate_run(self.dataset.eval_dataset(math.inf, self.trained_on), self.texts, self.summary)
        self.summary.store(self.model.config)
        self.figures, self.examples = output.figures, output.examples
        self.report = render_report(self.model, self.tokenizer, output, [])

    def save(self, folder: Path) -> None:
        write_model(self.model, self.tokenizer, self.trained_on, folder)
        self.dataset.save_origin(folder)
