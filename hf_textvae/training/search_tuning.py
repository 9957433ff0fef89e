"""Choosing a captioner's length penalty and repeat blocking on held-out data.

Beams go on by their plain log-probability, and the penalty only ranks those that finish. So one search tries every
penalty, and blocking needs another only for the sources whose texts repeat themselves.
"""

from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch

from hf_textvae_runtime.search import Hypothesis

from ..data.dataset import Sources
from ..data.words import has_repeats, repeats_words, split_words
from ..inference.captioning import source_batches
from ..inference.decoding import to_texts
from ..modeling.processing import Processor
from ..modeling.source_conditioned import SourceConditionedModel

PENALTIES = (-1.0, -0.5, 0.0, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0)
BLOCKED_RUNS = (4, 3, 2)  # tokens, mildest first
# The share of people's texts that may repeat a run, for blocking it to be the setting to beat. A picture can be
# described in many ways, but a text may call for just one, such as a date.
RARE = {"images": 0.2, "text": 0.03}
LENGTH_SHARE = 0.9  # of people's; in a summary or a caption, what a model is least sure of is best left out
STANDARD_ERRORS = 2.5
LOOP_COST = 0.1  # a share of the score, that is worth losing for each output that stops repeating itself


class Setting(NamedTuple):
    length_penalty: float = 1.0
    no_repeat_ngram_size: int = 0


def usual_blocking(texts: list[list[int]], of_images: bool) -> int:
    """The shortest run that people's texts seldom repeat, from their tokens."""
    shares = {size: fmean(has_repeats(text, size) for text in texts) for size in BLOCKED_RUNS}
    return min((size for size, share in shares.items() if share <= RARE["images" if of_images else "text"]), default=0)


def usual_setting(
    texts: dict[Setting, list[str]], references: list[list[str]], blocked: int, condenses: bool
) -> Setting:
    """With the penalty that writes at people's length, which a few sources show better than they show a score."""
    wanted = fmean(fmean(len(split_words(text)) for text in own) for own in references)
    wanted *= LENGTH_SHARE if condenses else 1

    def gap(setting: Setting) -> tuple[float, float]:
        words = fmean(len(split_words(text)) for text in texts[setting])
        return abs(words - wanted), abs(setting.length_penalty - 1)

    return min((Setting(penalty, blocked) for penalty in PENALTIES), key=gap)


def texts_by_setting(model: SourceConditionedModel, processor: Processor, sources: Sources) -> dict[Setting, list[str]]:
    chosen, found = _search(model, sources, 0), {}
    for size in (0, *BLOCKED_RUNS):
        if rows := [row for row, own in enumerate(chosen) if size and any(has_repeats(text, size) for text in own)]:
            for row, own in zip(rows, _search(model, sources.select(np.array(rows)), size), strict=True):
                chosen[row] = own
        for place, penalty in enumerate(PENALTIES):
            found[Setting(penalty, size)] = [to_texts(processor, torch.tensor([own[place]]))[0] for own in chosen]
    return found


def _search(model: SourceConditionedModel, sources: Sources, blocked: int) -> list[list[list[int]]]:
    """For each source, the tokens that each penalty would choose."""
    finished: list[list[Hypothesis]] = [[] for _ in range(len(sources))]
    beams, highest = model.generation_config.num_beams, max(PENALTIES)
    for rows, inputs in source_batches(model, sources, beams):
        model.generate(
            **inputs,
            length_penalty=highest,  # which searches longest
            no_repeat_ngram_size=blocked,
            on_finished=lambda owner, one, rows=rows: finished[rows[owner]].append(one),
        )

    def best(own: list[Hypothesis], penalty: float) -> list[int]:
        return max(own, key=lambda one: one.score * (len(one.tokens) - 1) ** (highest - penalty)).tokens.tolist()

    return [[best(own, penalty) for penalty in PENALTIES] for own in finished]


def best_setting[Choice](
    texts: dict[Choice, list[str]],
    score: Callable[[list[str]], np.ndarray],
    usual: Choice,
    may_repeat: np.ndarray | bool = False,
) -> Choice:
    """Another setting must beat the `usual` one by more than chance would give the best of many.

    `may_repeat` marks the sources whose texts are right to.
    """
    scores = {setting: score(own) for setting, own in texts.items()}
    cost = np.where(may_repeat, 0, LOOP_COST * scores[usual].mean())
    merits = {setting: scores[setting] - cost * np.array([*map(repeats_words, own)]) for setting, own in texts.items()}

    def sure_gain(setting: Choice) -> float:
        gains = merits[setting] - merits[usual]
        return float(gains.mean() - STANDARD_ERRORS * gains.std(ddof=1) / len(gains) ** 0.5)

    return max([usual, *texts], key=sure_gain)
