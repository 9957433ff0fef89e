"""Fitting an attribute: a probe of the latent, a classifier of words and an editor, and then a trial of edits."""

import math
import time
import warnings
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor

from hf_textvae_options import TrainingArguments

from ..data.labels import NO_LABEL
from ..data.personal import count_personal_data
from ..data.spans import sentence_spans
from ..evaluation.edits import try_edits
from ..inference.editing.editor import Editor
from ..inference.editing.kit import EditingKit
from ..inference.editing.word_classifier import WordClassifier
from ..inference.latent.attributes import PROBE_STEPS, Attribute, balanced_rows
from ..modeling.processing import Processor
from ..modeling.provenance import Provenance
from ..modeling.vae import TextVAEModel
from ..progress import clock, say
from .budget import Budget
from .editor_init import NO_EDITOR, EditorChoice
from .editor_objective import EditorObjective
from .processes import Alone
from .trainer import Stopped, Trainer

MAX_LABELLED = 500_000
ENCODED_CHARACTERS = 600_000  # when no run has read the texts already; about a minute's work
ENCODED_CHARACTERS_A_SECOND = 2_000  # of the budget
CLASSIFIED_CHARACTERS = 20_000_000
TRIED_CHARACTERS = 80  # in a text; longer ones count for more
MIN_TIMED_STEPS = 20
MIN_SECONDS = 0.01
PROBE_STEPS_A_SECOND = 25  # of the budget
PROBE_STEPS_A_TEXT = 2  # which makes five hundred passes
MIN_PROBE_STEPS = 150
MIN_EDITOR_SECONDS = {False: 2.0, True: 15.0}  # by whether the editor is pretrained
TRIAL_SECONDS = {False: 6.0, True: 20.0}
ASIDE_SHARE = 0.2
MAX_ASIDE = 3000
TRIED = 200  # texts
TRIED_WITH_PRETRAINED = 30
REFIT_FROM = 0.1  # the share of the texts that is aside


@dataclass
class Labelled:
    texts: list[str]
    labels: np.ndarray
    encoded: np.ndarray  # the rows that have latents, which cost more than words do
    means: Tensor


def editor_budget(
    seconds: float | None, steps: int | None, seed: int, device: torch.device
) -> tuple[TrainingArguments, Budget]:
    """Whichever runs out first. The clock starts now."""
    minutes = None if seconds is None else max(seconds, MIN_SECONDS) / 60
    args = TrainingArguments(minutes=minutes, steps=steps, seed=seed)
    return args, Budget(args if seconds is None else TrainingArguments(minutes=minutes), device)


def characters_to_encode(seconds: float | None) -> float:
    return min(ENCODED_CHARACTERS, ENCODED_CHARACTERS_A_SECOND * (seconds or math.inf))


def affordable_rows(texts: list[str], labels: np.ndarray, characters: float) -> np.ndarray:
    return balanced_rows(labels, int(len(texts) * characters / sum(map(len, texts))))


def fit_attribute(
    model: TextVAEModel,
    processor: Processor,
    name: str,
    data: Labelled,
    choice: EditorChoice,
    args: TrainingArguments,
    budget: Budget,
    max_tried: int = TRIED,
) -> dict[str, Any]:
    """Store it in the model, and return how its edits went. The editor gets what is left of the `budget`."""
    classes = np.unique(data.labels, return_inverse=True)[1]
    is_aside = _set_aside(classes, data.encoded)
    affordable = min(PROBE_STEPS_A_SECOND * (budget.seconds or math.inf), PROBE_STEPS_A_TEXT * len(data.encoded))
    probe_steps = int(np.clip(affordable, MIN_PROBE_STEPS, PROBE_STEPS))
    started, is_refitted = time.monotonic(), is_aside.mean() > REFIT_FROM  # too many to waste
    kit = _classifiers(name, data, classes, ~is_aside, probe_steps)
    refitting = (time.monotonic() - started) * is_refitted
    aside = np.random.default_rng(0).permutation(np.flatnonzero(is_aside))
    means = data.means[np.searchsorted(data.encoded, aside).tolist()]
    kit.trust = _fit_trust(kit, [data.texts[row] for row in aside], means, classes[aside])
    count = min(max_tried, TRIED_WITH_PRETRAINED if choice.pretrained else TRIED, len(aside) // 2)
    characters = np.cumsum([len(data.texts[row]) for row in aside[:count]])
    count = max(int((characters <= count * TRIED_CHARACTERS).sum()), 1)
    steps = None
    if choice.is_wanted:
        budget.reserve(TRIAL_SECONDS[bool(choice.pretrained)] + refitting)
        if budget.training_seconds_left >= MIN_EDITOR_SECONDS[bool(choice.pretrained)]:
            taught = np.setdiff1d(np.arange(len(classes)), aside[:count])
            kit.editor, steps = _train_editor(
                [data.texts[row] for row in taught], classes[taught], kit, choice, args, budget
            )
        if steps is None or (steps < MIN_TIMED_STEPS and budget.training_seconds_left <= 0):
            warnings.warn(f"There was no time to train an editor for {name!r}. Give more `minutes`.", stacklevel=3)
            kit.editor, steps, choice = None, None, EditorChoice(NO_EDITOR)

    texts = [data.texts[row] for row in aside]
    report = try_edits(model, processor, kit, texts, means, classes[aside], count, budget.deadline - refitting)
    if is_refitted:
        whole = _classifiers(name, data, classes, np.ones_like(is_aside), probe_steps)
        kit = EditingKit(whole.attribute, whole.words, kit.trust, kit.editor)
    kit.attribute.report = {"fitted_texts": len(classes) - len(aside), **report}
    kit.attribute.report |= {"editor": choice.public_name, "editor_steps": steps}
    with Provenance.editing(model.config) as provenance:  # an editor can recite its texts, as the decoder can
        provenance.add_data(count_personal_data(data.texts), choice.data_was_counted)
    kit.store(model)
    if report["is_learnt"] is None:
        warnings.warn(f"The texts are too few to tell whether {name!r} has been learnt. Give more.", stacklevel=3)
    elif not report["is_learnt"]:
        warnings.warn(
            f"The attribute {name!r} cannot be learnt from these texts: {report['accuracy']:.0%} of held-out ones are "
            f"read rightly, and guessing gets {1 / len(kit.attribute.values):.0%}. Expect its edits to be declined. "
            "Check the labels, or give more texts.",
            stacklevel=3,
        )
    return kit.attribute.report


def _set_aside(classes: np.ndarray, encoded: np.ndarray) -> np.ndarray:
    """Some of each value, to calibrate on, to edit and to teach the judge."""
    random, is_aside = np.random.default_rng(0), np.zeros(len(classes), bool)
    share = min(ASIDE_SHARE, MAX_ASIDE / len(encoded))
    for value in range(classes.max() + 1):
        rows = random.permutation(encoded[classes[encoded] == value])
        is_aside[rows[: max(round(len(rows) * share), min(2, len(rows) - 1))]] = True
    return is_aside


def _classifiers(name: str, data: Labelled, classes: np.ndarray, is_used: np.ndarray, steps: int) -> EditingKit:
    has_mean, generator = is_used[data.encoded], torch.Generator().manual_seed(0)
    attribute = Attribute.fit(name, data.means[has_mean], data.labels[data.encoded[has_mean]], generator, steps)
    rows = affordable_rows(data.texts, np.where(is_used, data.labels, NO_LABEL), CLASSIFIED_CHARACTERS)
    words = WordClassifier.fit([data.texts[row] for row in rows], classes[rows])
    return EditingKit(attribute, words, (1.0, 1.0))


def _fit_trust(kit: EditingKit, texts: list[str], means: Tensor, classes: np.ndarray) -> tuple[float, float]:
    """The weights under which the two give honest probabilities. If they know nothing, no edit will seem sure."""
    logits = np.stack([kit.word_logits(texts), kit.probe_logits(means)], axis=2).astype(np.float64)
    weights, sizes = 1 / np.bincount(classes)[classes], logits.std(1).mean(0)

    from scipy.optimize import minimize  # slow to import
    from scipy.special import log_softmax

    def loss(trust: np.ndarray) -> float:
        nats = -log_softmax(logits @ trust, axis=1)[np.arange(len(classes)), classes]
        return float(np.average(nats, weights=weights) + 0.1 * np.square(sizes * trust).sum() / len(classes))

    words, probe = minimize(loss, np.full(2, 0.5), bounds=[(0, None)] * 2).x
    return float(words), float(probe)


def _train_editor(
    texts: list[str],
    classes: np.ndarray,
    kit: EditingKit,
    choice: EditorChoice,
    args: TrainingArguments,
    budget: Budget,
) -> tuple[Editor, int]:
    """With the steps that it took."""
    assert kit.words is not None
    sentences = [
        (text[start:end], own) for text, own in zip(texts, classes, strict=True) for start, end in sentence_spans(text)
    ]
    values = np.array([own for _, own in sentences])
    task = EditorObjective(args, budget, [sentence for sentence, _ in sentences], values, kit.words, choice.pretrained)
    limit = f", for up to {clock(budget.training_seconds_left)}" if budget.seconds else ""
    say(f"Training an editor, {task.model.num_parameters() / 1e6:.1f}M weights on {len(sentences):,} sentences{limit}.")
    trainer = Trainer(task, cast(Accelerator, Alone()))
    if stopped_by := trainer.train(save=lambda: None):
        raise Stopped(stopped_by, "Stopped while the editor was training. The attribute is not saved.")
    task.model.eval()
    return task.editor, trainer.state.step
