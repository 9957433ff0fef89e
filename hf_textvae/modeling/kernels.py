"""The operations that take most of the time in inference, in the forms that are quickest on a CPU."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

PACKED_FROM = 2**18  # weights; a smaller matrix is multiplied before oneDNN has chosen its kernel
PACKED_FOR_ONE_USE_FROM = 128  # rows
STREAMED_UP_TO = 12  # rows; so few take only the time to read the weights, and packing would never pay
GROUPED_FROM = 2**16  # scores
LANES = 64  # floats that torch's reductions take at once, with the widest vectors
REUSED_BYTES = 30 * 2**20


def keep_freed_memory() -> None:
    """Otherwise glibc returns each step's logits to the system, and the next step faults them in page by page.

    It keeps blocks up to the size of the largest one freed so far, to at most 32 MB; see mallopt(3).
    """
    torch.empty(REUSED_BYTES, dtype=torch.uint8, device="cpu")


def _can_pack(weight: Tensor) -> bool:
    return (
        not torch.compiler.is_compiling()
        and weight.is_cpu
        and weight.dtype == torch.float32
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    )


def _packed(weight: Tensor) -> Tensor:
    """In oneDNN's own layout. This operator and the next are those that torch.compile emits."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, None)


def _packed_linear(rows: Tensor, packed: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, packed, bias, "none", [], "")


class _PackedLinears(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.linear and len(args) == 3 and _can_pack(args[1]) and not torch.is_autocast_enabled("cpu"):
            return _packed_linear(args[0], _packed(args[1]), args[2])
        return func(*args, **kwargs or {})


def packed_linears(rows: int, device: torch.device) -> AbstractContextManager[Any]:
    """Runs any model's linear layers through oneDNN, without gradients. On AMD's CPUs it is twice as fast as MKL."""
    return _PackedLinears() if device.type == "cpu" and rows >= PACKED_FOR_ONE_USE_FROM else nullcontext()


class Projection:
    """A linear layer that is applied many times to a few rows, in inference."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self.weight, self.bias = weight, bias
        self._transposed = weight.T
        self._packed: Tensor | None = None
        self._packs = weight.numel() >= PACKED_FROM and _can_pack(weight)

    def __call__(self, rows: Tensor) -> Tensor:
        if not self._packs or rows.shape[0] == 1:
            return rows.mm(self._transposed) if self.bias is None else self.bias.addmm(rows, self._transposed)
        if self._packed is None and rows.shape[0] <= STREAMED_UP_TO:
            # With the roles swapped it is the rows that oneDNN rearranges, and the weights are read once.
            product = _packed_linear(self.weight, rows.contiguous(), None).T.contiguous()
            return product if self.bias is None else product.add_(self.bias)
        if self._packed is None:  # BLAS would rearrange the weights anew in every step
            self._packed = _packed(self.weight)
        return _packed_linear(rows, self._packed, self.bias)

    def add_to(self, states: Tensor, rows: Tensor) -> None:
        if self._packs or self.bias is not None:
            states += self(rows)
        else:
            states.addmm_(rows, self._transposed)


def top_scores(scores: Tensor, count: int, totals: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """`(scores + totals).flatten(1).topk(count)`, for [inputs, beams, tokens] and [inputs, beams, 1].

    The best lie in the groups of tokens with the best maxima, and maxima cost a tenth of what `topk` does.
    """
    inputs, beams, tokens = scores.shape
    # A group is every so many tokens, so that the maxima are taken with whole vector operations.
    groups = LANES * math.ceil(max(math.sqrt(tokens * count / beams), count) / LANES)
    size, rest = divmod(tokens, groups)
    if not scores.is_cpu or size < 4 or scores.numel() < GROUPED_FROM:
        values, places = (scores if totals is None else scores + totals).flatten(1).topk(count)
        return values, places
    maxima = scores[:, :, : size * groups].unflatten(2, (size, groups)).amax(2).numpy()
    np.maximum(maxima[:, :, :rest], scores.numpy()[:, :, size * groups :], out=maxima[:, :, :rest])
    added = np.zeros((inputs, beams, 1), np.float32) if totals is None else totals.numpy()
    best = (maxima + added).reshape(inputs, -1).argpartition(-count)[:, -count:, None]
    owners, (beam, first) = np.arange(inputs)[:, None, None], np.divmod(best, groups)
    members = first + np.arange(0, tokens, groups)
    places = beam * tokens + members.clip(max=tokens - 1)
    values = scores.numpy().take(owners * (beams * tokens) + places) + added[owners, beam, 0]
    values[members >= tokens] = -np.inf
    top, ranks = torch.from_numpy(values).flatten(1).topk(count)
    return top, torch.from_numpy(places).flatten(1).gather(1, ranks)
