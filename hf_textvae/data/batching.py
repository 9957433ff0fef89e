"""Groups of texts of nearly equal length under a token budget, so that almost no work goes on padding."""

import numpy as np

from .dataset import Examples


def cut_into_groups(order: np.ndarray, lengths: np.ndarray, tokens: int) -> list[np.ndarray]:
    """Cut rows, already in rising order of length, so that no group exceeds `tokens` with its padding.

    A text longer than the budget is a group of its own.
    """
    groups, start = [], 0
    while start < len(order):
        ahead = lengths[order[start : start + max(tokens // max(int(lengths[order[start]]), 1), 1)]]
        size = max(int((ahead * np.arange(1, len(ahead) + 1) <= tokens).sum()), 1)
        groups.append(order[start : start + size])
        start += size
    return groups


def length_groups(lengths: np.ndarray, tokens: int) -> list[np.ndarray]:
    """All rows, shortest first."""
    return cut_into_groups(np.argsort(lengths, kind="stable"), lengths, tokens)


def plan_epoch(
    examples: Examples, batch_tokens: int, groups_per_step: int, seed: int, epoch: int
) -> list[list[np.ndarray]]:
    """One pass over the examples, as steps. Each step has a group from every band of lengths, so it is a fair sample.

    The number of steps is the same in every epoch.
    """
    random = np.random.default_rng([seed, epoch])
    keys = [random.random(len(examples)), examples.texts.lengths]
    if examples.sources is not None:
        # Jitter, or the same pairs would share a group in every epoch.
        keys[0] = examples.sources.lengths + 2 * keys[0]
    groups = cut_into_groups(np.lexsort(keys), examples.texts.lengths, max(batch_tokens // groups_per_step, 1))
    bands = [random.permutation(band) for band in np.array_split(np.arange(len(groups)), groups_per_step)]
    return [[groups[band[step]] for band in bands if step < len(band)] for step in range(len(bands[0]))]
