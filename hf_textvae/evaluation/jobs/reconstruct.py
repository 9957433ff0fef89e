"""Giving a text back from its latent, beside looking up the nearest training text."""

import numpy as np

from . import flaws
from .grading import Example, Grade, Job, Scale, gain, in_100, typical
from .trial import Trial

BLEU = Scale(poor=30, good=60)
BESIDE_LOOKING_UP = Scale(poor=0.0, good=0.3)
ALL_BUT_PERFECT = 97
OUTCOMES = ("Does not give a text back", "Gives back the gist, not the words", "Gives back most of the words")


def reconstruct(trial: Trial) -> Job:
    from ..text_metrics import BleuCounts

    texts, written = map(list, zip(*trial.output.reconstructions, strict=True))
    ours, theirs = BleuCounts(written, texts), None
    if trial.train and trial.training_index:
        theirs = BleuCounts([trial.train.texts[row] for row in trial.training_index.nearest(texts)], texts)
    found = {"loops": flaws.loops(written), "broken_words": flaws.strange_words(written, trial.vocabulary, texts)}
    excess = flaws.Flaws(found, {"loops": flaws.loops(texts)})

    def margin(rows: np.ndarray) -> Grade:
        score = ours.score(rows)
        return BESIDE_LOOKING_UP(gain(score, theirs.score(rows))) if theirs and score < ALL_BUT_PERFECT else Grade.GOOD

    level, exact = BLEU(ours.score()), in_100(trial.output.figures["reconstruction_exact_match"])
    is_held_back = margin(np.arange(len(texts))) < level
    beside = "; the nearest training text is about as close, or closer" * is_held_back
    job = Job(
        f"{OUTCOMES[level]}: {exact} texts come back exactly{beside}{excess.in_words()}.",
        "BLEU",
        ours.score(),
        "the nearest training text" if theirs else None,
        theirs.score() if theirs else None,
        count=len(texts),
        flaws=excess.shares(),
        examples=[Example(texts[row], written[row]) for row in typical(ours.words_kept())],
    )
    return job.graded(lambda rows: min(BLEU(ours.score(rows)), margin(rows), excess.grade(rows)))
