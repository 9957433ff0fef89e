"""Telling a text that does not belong. The data has none that is known to, so some of its own are garbled."""

import numpy as np

from ...data.dataset import Examples, TokenRows
from ...data.spans import gap_before
from ...data.words import split_words
from ...inference.latent.outliers import OutlierScale, costs
from ...inference.scoring import sequence_losses
from ...modeling.processing import tokenizer_of
from .grading import Grade, Job, Scale
from .trial import Trial

AUROC = Scale(poor=0.75, good=0.9)
MAX_BEHIND = 0.05  # the n-gram model, for a grade of good


def outliers(trial: Trial) -> Job:
    model, processor = trial.model, trial.processor
    words = sorted({word for text in trial.dataset.texts for word in split_words(text)})
    random = np.random.default_rng(trial.config.seed)
    texts = [trial.dataset.texts[row] for row in trial.few_rows(trial.config.tried_texts // 2)]
    pairs = [(text, _garbled(text, words, random)) for text in texts]
    lengths = TokenRows.encode((garbled for _, garbled in pairs), tokenizer_of(processor)).lengths
    limit = min(model.max_length, model.max_source_length) // 2  # another tokenizer, or another case, may need more
    if not (both := [text for pair, length in zip(pairs, lengths, strict=True) if length <= limit for text in pair]):
        return Job("Not measured: the texts are too long.")
    ours = OutlierScale.of(model).score(both, costs(model, processor, both))
    theirs = None
    if trial.ngram:
        tokens = TokenRows.encode(both, tokenizer_of(processor))
        theirs = sequence_losses(trial.ngram, Examples(tokens)) / tokens.lengths

    def grade(rows: np.ndarray) -> Grade:
        is_behind = theirs is not None and _auroc(ours, rows) < _auroc(theirs, rows) - MAX_BEHIND
        return min(AUROC(_auroc(ours, rows)), Grade.FAIR if is_behind else Grade.GOOD)

    every = np.arange(len(both) // 2)
    summary = f"Rates a garbled text as more unusual than a real one in {100 * _auroc(ours, every):.0f} of 100 cases."
    job = Job(summary, "AUROC", 100 * _auroc(ours, every), count=len(every))
    if theirs is not None:
        job.baseline, job.baseline_score = trial.ngram_name, 100 * _auroc(theirs, every)
    return job.graded(grade)


def _garbled(text: str, words: list[str], random: np.random.Generator) -> str:
    """With half of its words drawn at random."""
    own = split_words(text)
    for place in random.permutation(len(own))[: -(-len(own) // 2)]:
        own[place] = words[random.integers(len(words))]
    return "".join(gap_before(word) + word for word in own).strip()


def _auroc(scores: np.ndarray, rows: np.ndarray) -> float:
    """`scores` are of a real and a garbled text in turn."""
    real, garbled = scores.reshape(-1, 2)[rows].T
    return float(np.sign(garbled[:, None] - real).mean() + 1) / 2
