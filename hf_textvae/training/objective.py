"""The gradient of one step, for any of the models."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor

from ..data.tokens import Examples
from ..modeling.losses import IGNORED
from .head_loss import head_loss
from .negatives import Negatives


@contextmanager
def sparse_tables(model: Any) -> Iterator[None]:
    """Or each use of an embedding table would fill a gradient as large as the table.

    That costs a GPU little, and MPS lacks some operations on sparse tensors.
    """
    tables = [module for module in model.modules() if isinstance(module, torch.nn.Embedding) and not module.sparse]
    tables = [table for table in tables if table.weight.is_cpu]
    for table in tables:
        table.sparse = True
    try:
        yield
    finally:
        for table in tables:
            table.sparse = False
        model.zero_grad()


def autocast(accelerator: Accelerator, model: Any) -> AbstractContextManager[Any]:
    """On the model's device, which need not be the one that Accelerate would choose."""
    return torch.autocast(model.device.type, torch.bfloat16) if accelerator.mixed_precision == "bf16" else nullcontext()


@dataclass
class StepTotals:
    """Sums over all processes."""

    nll: float
    kl: float
    tokens: int
    texts: int


def accumulate_gradients(
    accelerator: Accelerator,
    model: Any,
    examples: Examples,
    groups: list[np.ndarray],
    smoothing: float = 0.0,
    negatives: Negatives | None = None,
) -> StepTotals:
    """For the models that write text."""

    def losses(rows: np.ndarray) -> tuple[Tensor, Tensor, Tensor | float]:
        batch = examples.batch(rows, model.device)
        with autocast(accelerator, model):
            hidden, posterior, has_code = model.teacher_force(batch.input_ids, **batch.source)
        places = (batch.targets.flatten() != IGNORED).nonzero().flatten()
        hidden, targets = hidden.flatten(0, 1).index_select(0, places), batch.targets.flatten()[places]
        loss, nll = head_loss(model.get_output_embeddings(), hidden, targets, smoothing, negatives)
        if posterior is None:
            return loss, nll, 0.0
        return loss + model.kl_penalty(posterior, has_code), nll, posterior.kl().sum().detach()

    tokens = int(sum(examples.texts.lengths[rows].sum() for rows in groups))
    return sum_gradients(accelerator, model, groups, tokens, losses)


def sum_gradients(
    accelerator: Accelerator,
    model: Any,
    groups: list[np.ndarray],
    tokens: int,
    losses: Callable[[np.ndarray], tuple[Tensor, Tensor, Tensor | float]],
) -> StepTotals:
    """Leave in each parameter the gradient of the loss per token over all groups, whatever the number of processes.

    `losses` gives sums over some rows: the loss to follow, and for the log its reconstruction and KL.
    """
    sums = torch.zeros(2, device=model.device)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    for parameter in trained:  # dense, for the sparse gradients of the tables to be added to
        parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad.zero_()
    for group in groups:
        if not len(rows := group[accelerator.process_index :: accelerator.num_processes]):
            continue
        loss, nll, kl = losses(rows)
        sums[0] += nll
        sums[1] += kl
        accelerator.backward(loss / tokens)

    if accelerator.num_processes > 1:
        # One sum a step. Unlike DistributedDataParallel, it lets a process sit out a group that is too small to share.
        parts = [sums, *(parameter.grad for parameter in trained)]
        total = accelerator.reduce(torch.cat([part.flatten() for part in parts]), "sum")
        for part, summed in zip(parts, total.split([part.numel() for part in parts]), strict=True):
            part.copy_(summed.view_as(part))
    return StepTotals(sums[0].item(), sums[1].item(), tokens, sum(map(len, groups)))
