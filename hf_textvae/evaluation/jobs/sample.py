"""Writing new texts. They should be new and sound, and come from a decoder that knows the language."""

import numpy as np

from ...inference.decoding import generator_for, sample_texts
from . import flaws
from .grading import Job, Scale, in_100, settled_grade
from .likelihood import NO_TRAINING_DATA, nats_ratio, perplexity
from .trial import Trial

USABLE = Scale(poor=0.6, good=0.8)  # the share of its samples, over that of real texts
FLUENT = Scale(poor=1.08, good=1.0)  # its nats over an n-gram model's
HARD_TEXT = 300  # its perplexity, from which an n-gram model writes nonsense, and to match it is not enough
FLUENT_IN_HARD_TEXT = Scale(poor=0.97, good=0.85)
NGRAM_SAMPLES = 100


def sample(trial: Trial) -> Job:
    samples, ours, theirs = trial.output.samples, trial.output.nats, trial.ngram_nats
    if ours is None or theirs is None or trial.ngram is None:
        return Job(NO_TRAINING_DATA)
    found = _flaws(trial, samples)
    real = _flaws(trial, [trial.dataset.texts[row] for row in trial.few_rows(len(samples))])
    options = {"do_sample": True, "generator": generator_for(trial.config.seed)}
    options |= {
        name: getattr(trial.model.generation_config, name) for name in ("temperature", "top_k", "max_new_tokens")
    }
    counted = sample_texts(trial.ngram, trial.processor, min(len(samples), NGRAM_SAMPLES), options)
    are_usable, usual = (
        _are_usable(found) & np.array(list(map(bool, samples))),
        max(_are_usable(real).mean(), USABLE.good),
    )
    excess = flaws.Flaws(found, {name: np.array(flags.mean()) for name, flags in real.items()})
    fluent = FLUENT if perplexity(theirs, trial.dataset.texts) < HARD_TEXT else FLUENT_IN_HARD_TEXT
    manner = ("that make little sense", "that are often clumsy", "like the real ones")[fluent(nats_ratio(ours, theirs))]
    job = Job(
        f"Writes texts {manner}: {in_100(are_usable.mean())} are new, with no loop or unknown word{excess.in_words()}.",
        "% usable",
        100 * float(are_usable.mean()),
        trial.ngram_name,
        100 * float(_are_usable(_flaws(trial, counted)).mean()),
        count=len(samples),
        flaws=excess.shares(),
        examples=trial.typical_samples,
    )

    fluency = settled_grade(lambda rows: fluent(nats_ratio(ours[rows], theirs[rows])), len(ours))
    return job.graded(lambda rows: min(USABLE(are_usable[rows].mean() / usual), excess.grade(rows)), fluency)


def _flaws(trial: Trial, texts: list[str]) -> dict[str, np.ndarray]:
    return {
        "loops": flaws.loops(texts),
        "sameness": flaws.repeats(texts),
        "copies": trial.known.contain(texts),
        "broken_words": flaws.strange_words(texts, trial.vocabulary),
    }


def _are_usable(found: dict[str, np.ndarray]) -> np.ndarray:
    return np.asarray(~np.any(list(found.values()), axis=0))
