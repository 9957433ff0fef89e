"""Saying a text another way, beside looking up a training text that is as close. That one is no new text."""

import time
from collections.abc import Iterator

import numpy as np

from ...data.dataset import chunked
from ...inference.decoding import generator_for
from ...inference.inputs import vae_examples
from ...inference.latent import augmenting
from ...inference.latent.paraphrasing import STRENGTH, Paraphraser
from . import flaws
from .grading import MIN_ITEMS, NO_TIME, Grade, Job, Scale, in_100
from .trial import Trial

CLOSE = 0.6  # ROUGE-L against the source, which takes no part in choosing a paraphrase
SERVED = Scale(poor=0.4, good=0.75)  # the share of texts that get a close and sound one


def augment(trial: Trial) -> Job:
    if trial.config.paraphrased_texts < MIN_ITEMS:
        return Job(NO_TIME)
    texts = [trial.dataset.texts[row] for row in trial.few_rows(trial.config.paraphrased_texts)]
    written = [own[0].text if own else "" for own in _in_time(trial, texts)]
    texts = texts[: len(written)]
    is_broken = flaws.strange_words(written, trial.vocabulary, texts) | (flaws.loops(written) & ~flaws.loops(texts))
    ours = _are_close(written, texts) & ~is_broken
    summary = f"Finds a close, sound variant for {in_100(ours.mean())} texts"
    ceiling = Grade.GOOD
    if not trial.model.config.meaning_size:
        summary, ceiling = f"{summary}, and nothing checks that it means the same", Grade.FAIR
    job = Job(f"{summary}.", "% served", 100 * float(ours.mean()), count=len(texts))
    if trial.train and trial.training_index:
        theirs = _are_close([trial.train.texts[row] for row in trial.training_index.nearest(texts)], texts)
        job.baseline, job.baseline_score = "the nearest training text", 100 * float(theirs.mean())
    return job.graded(lambda rows: SERVED(ours[rows].mean()), ceiling)


def _in_time(trial: Trial, texts: list[str]) -> Iterator[list[augmenting.Neighbour]]:
    """A poor model searches several times as long as a good one."""
    for chunk in chunked(texts, MIN_ITEMS):
        started = time.monotonic()
        yield from _neighbours(trial, chunk)
        if 2 * time.monotonic() - started > trial.config.deadline:  # another would end too late
            return


def _neighbours(trial: Trial, texts: list[str]) -> list[list[augmenting.Neighbour]]:
    """One for each text, as `TextVAE.augment` finds it."""
    model, processor, generator = trial.model, trial.processor, generator_for(trial.config.seed)
    examples = vae_examples(model, processor, texts)
    if model.config.meaning_size:
        return Paraphraser(model, processor)(texts, examples, [1] * len(texts), STRENGTH, generator)
    return augmenting.augment(model, processor, texts, examples, 1, STRENGTH, generator)


def _are_close(written: list[str], texts: list[str]) -> np.ndarray:
    from ..text_metrics import RougeL

    return RougeL.each(written, [[text] for text in texts]) >= CLOSE
