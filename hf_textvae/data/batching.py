"""Groups of texts of nearly equal length under a token budget, so that almost no work goes on padding."""

import numpy as np

from hf_textvae_runtime.batching import cut_into_groups
from hf_textvae_runtime.batching import length_groups as length_groups

from .dataset import Examples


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
