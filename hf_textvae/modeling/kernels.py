"""The two operations that take most of a decoding step, in the forms that are quickest on a CPU."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

PACKED_FROM = 2**18  # weights; a smaller matrix is multiplied before oneDNN has chosen its kernel
GROUPED_FROM = 2**16  # scores


class Projection:
    """A linear layer that is applied many times to a few rows, in inference."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self.weight, self.bias = weight, bias
        self._packed: Tensor | None = None
        self._packs = (
            weight.numel() >= PACKED_FROM
            and weight.is_cpu
            and weight.dtype == torch.float32
            and torch.backends.mkldnn.is_available()
            and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        )

    def __call__(self, rows: Tensor) -> Tensor:
        if not self._packs or rows.shape[0] == 1:
            return F.linear(rows, self.weight, self.bias)
        # BLAS would rearrange the weights anew in every step. These are the operators that torch.compile emits.
        if self._packed is None:
            self._packed = torch.ops.mkldnn._reorder_linear_weight(self.weight, None)
        return torch.ops.mkldnn._linear_pointwise(rows, self._packed, self.bias, "none", [], "")


def top_scores(scores: Tensor, count: int, totals: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """`(scores + totals).flatten(1).topk(count)`, for [inputs, beams, tokens] and [inputs, beams, 1].

    The best lie in the groups of tokens with the best maxima, and maxima cost a tenth of what `topk` does.
    """
    inputs, beams, tokens = scores.shape
    size = min(math.isqrt(beams * tokens // count), tokens // count)
    if not scores.is_cpu or size < 4 or scores.numel() < GROUPED_FROM:
        values, places = (scores if totals is None else scores + totals).flatten(1).topk(count)
        return values, places
    groups = tokens // size  # a group is every so many tokens, so that its maximum is taken with vector operations
    maxima = scores[:, :, : size * groups].unflatten(2, (size, groups)).amax(2)
    best = (maxima if totals is None else maxima + totals).flatten(1).topk(count, sorted=False).indices.numpy()
    firsts = best + best // groups * (tokens - groups)
    members = (firsts[:, :, None] + np.arange(0, size * groups, groups)).reshape(inputs, -1)
    ungrouped = (np.arange(beams)[:, None] * tokens + np.arange(size * groups, tokens)).reshape(1, -1)
    places = torch.from_numpy(np.concatenate([members, ungrouped.repeat(inputs, 0)], axis=1))
    values = scores.flatten(1).gather(1, places)
    values, ranks = (values if totals is None else values + totals[:, :, 0].gather(1, places // tokens)).topk(count)
    return values, places.gather(1, ranks)
