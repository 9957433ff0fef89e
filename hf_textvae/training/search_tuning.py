"""Choosing a captioner's length penalty and repeat blocking on held-out data.

Beams go on by their plain log-probability, and the penalty only ranks those that finish. So one search tries every
penalty, and blocking needs another only for the sources whose texts repeat themselves.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from ..data.dataset import Sources
from ..evaluation.text_metrics import repeats_words
from ..inference.captioning import source_batches
from ..inference.decoding import to_texts
from ..modeling.beam_search import Hypothesis
from ..modeling.processing import Processor
from ..modeling.source_conditioned import SourceConditionedModel

PENALTIES = (0.0, 0.5, 1.0, 1.5, 2.0)
BLOCKED_RUNS = (4, 3, 2)  # tokens, mildest first
RARE = 0.1  # the share of people's texts that may repeat a run, for blocking it to be the setting to beat
LOOP_COST = 0.1  # a share of the score, that is worth losing for each output that stops repeating itself


class Setting(NamedTuple):
    length_penalty: float = 1.0
    no_repeat_ngram_size: int = 0


def usual_setting(texts: list[list[int]], is_translator: bool) -> Setting:
    """From the tokens of training texts. A translation must repeat whatever its source does."""
    rare = [size for size in BLOCKED_RUNS if np.mean([_repeats(text, size) for text in texts]) <= RARE]
    return Setting(no_repeat_ngram_size=0 if is_translator else min(rare, default=0))


def _repeats(tokens: list[int], size: int) -> bool:
    runs = list(zip(*(tokens[start:] for start in range(size)), strict=False))
    return len(set(runs)) < len(runs)


def texts_by_setting(model: SourceConditionedModel, processor: Processor, sources: Sources) -> dict[Setting, list[str]]:
    chosen, found = _search(model, sources, 0), {}
    for size in (0, *BLOCKED_RUNS):
        if rows := [row for row, own in enumerate(chosen) if size and any(_repeats(text, size) for text in own)]:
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


def best_setting(texts: dict[Setting, list[str]], score: Callable[[list[str]], np.ndarray], usual: Setting) -> Setting:
    """Another setting must beat the `usual` one by more than the standard error of their difference."""
    scores = {setting: score(own) for setting, own in texts.items()}
    cost = LOOP_COST * scores[usual].mean()
    merits = {setting: scores[setting] - cost * np.array([*map(repeats_words, own)]) for setting, own in texts.items()}

    def sure_gain(setting: Setting) -> float:
        gains = merits[setting] - merits[usual]
        return gains.mean() - gains.std(ddof=1) / len(gains) ** 0.5 - 1e-9 * (setting != usual)

    return max(texts, key=sure_gain)
