"""The best few of many scores, without sorting them all."""

import math

import numpy as np

LANES = 64  # floats that a reduction takes at once, with the widest vectors
WIDE_ROW = 512  # floats; in shorter rows, NumPy spends more on each row than on its numbers
MIN_GROUP_SIZE = 4


def top_scores(scores: np.ndarray, count: int, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best of each input's `scores + totals`, falling, and their places in its beams laid end to end.

    `scores` is [inputs, beams, tokens], `totals` [inputs, beams], and both results [inputs, count]. The best lie in the
    groups of tokens with the best maxima, and maxima cost a tenth of what a partial sort does.
    """
    inputs, beams, tokens = scores.shape
    owners = np.arange(inputs)[:, None]
    # A group is every so many tokens, so that the maxima are taken with whole vector operations.
    balanced = math.sqrt(tokens * count / beams)  # as many maxima to sort as members of the best groups
    groups = LANES * math.ceil(max(1.5 * balanced, min(WIDE_ROW, tokens / 8), count) / LANES)
    size, rest = divmod(tokens, groups)
    if size < MIN_GROUP_SIZE:
        values = (scores + totals[:, :, None]).reshape(inputs, -1)
        places = _best_places(values, owners, count)
        return values[owners, places], places

    maxima = scores[:, :, : size * groups].reshape(inputs, beams, size, groups).max(2)
    np.maximum(maxima[:, :, :rest], scores[:, :, size * groups :], out=maxima[:, :, :rest])
    maxima += totals[:, :, None]
    beam, first = np.divmod(maxima.reshape(inputs, -1).argpartition(-count)[:, -count:], groups)
    members = first[:, :, None] + np.arange(0, tokens, groups)  # [inputs, count, size + 1]
    places = members + (beam * tokens)[:, :, None]
    values = scores.take(places + (owners * (beams * tokens))[:, :, None], mode="clip")
    values += totals[owners, beam, None]
    values[members >= tokens] = -np.inf
    values = values.reshape(inputs, -1)
    ranks = _best_places(values, owners, count)
    # If too few tokens are allowed, a member past the last token may be among the best.
    return values[owners, ranks], np.minimum(places.reshape(inputs, -1)[owners, ranks], beams * tokens - 1)


def _best_places(values: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    places = values.argpartition(-count)[:, -count:]
    return places[owners, values[owners, places].argsort()[:, ::-1]]
