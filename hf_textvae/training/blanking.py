"""The blanks that an editor learns from: mostly the words that carry a sentence's value, as in an edit."""

import numpy as np

from ..inference.editing.blanks import WHOLE, Blanked, Run, Sentence
from ..inference.editing.editor import Request

# kind: its share of the groups. All of a group are of one kind, so that their lengths are alike.
KINDS = {"words": 0.76, "phrase": 0.12, "whole": 0.12}
BLANK_COUNTS = (0.55, 0.3, 0.15)  # the chances of one, two and three
NEIGHBOURS = (0.62, 0.28, 0.1)  # and of none, one and two on a side
RANDOM_SHARE = 0.25  # of blanks, which go anywhere
EMPTY_SHARE = 0.06  # of sentences, with a blank where nothing belongs: so it learns to delete
NO_CUE_SHARE = 0.1
TELLING_SHARE = 0.4  # of the strongest word's evidence


def draw_request(
    sentence: Sentence, evidence: np.ndarray, value: int, kind: str, random: np.random.Generator
) -> Request:
    """`evidence` is each word's, for the value. The cue is given only if some of that is in the blanks.

    So a cue means that the fill must carry the value, whatever the rest of the sentence says.
    """
    value_or_none = None if random.random() < NO_CUE_SHARE else value
    runs = _phrase(len(evidence), random) if kind == "phrase" else _words(evidence, random)
    if kind == "whole" or not (blanked := sentence.blanked(runs)).removed:
        return Request(Blanked(WHOLE.parts, (sentence.text,)), value_or_none)
    inside = sum(evidence[max(first, 0) : last].sum() for first, last in runs)
    return Request(blanked, value_or_none if inside >= TELLING_SHARE * evidence.max() > 0 else None)


def _phrase(length: int, random: np.random.Generator) -> list[Run]:
    first, last = sorted(random.integers(0, length + 1, 2).tolist())
    return [[(first, last + 1), (first, length - int(random.integers(2))), (0, last + 1)][random.integers(3)]]


def _words(evidence: np.ndarray, random: np.random.Generator) -> list[Run]:
    count = 1 + np.searchsorted(np.cumsum(BLANK_COUNTS[:-1]), random.random())
    # The noise makes this a draw without replacement, in proportion to the square of the evidence.
    places = np.argsort(-2 * np.log(evidence.clip(min=1e-3)) - random.gumbel(size=len(evidence)))[:count]
    places = np.where(
        random.random(len(places)) < RANDOM_SHARE, random.integers(len(evidence), size=len(places)), places
    )
    left, right = np.searchsorted(np.cumsum(NEIGHBOURS[:-1]), random.random((2, len(places))))
    runs = list(zip((places - left).tolist(), (places + 1 + right).tolist(), strict=True))
    return runs + [(int(random.integers(len(evidence))),) * 2] * (random.random() < EMPTY_SHARE)
