"""The operations that take most of the time in inference, in the forms that are quickest on a CPU."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

PACKED_FROM = 2**18  # weights; a smaller matrix is multiplied before oneDNN has chosen its kernel
PACKED_FOR_ONE_USE_FROM = 128  # rows
STREAMED_UP_TO = 12  # rows; so few take only the time to read the weights, and packing would never pay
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
        if not self._packs or torch.compiler.is_exporting() or rows.shape[0] == 1:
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
