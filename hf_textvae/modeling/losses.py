"""The plain cross-entropy behind every model's `loss`."""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

from .posterior import Posterior

IGNORED = -100


class TeacherForced(NamedTuple):
    """A pass over known text that stops before the head, which callers apply in the way that suits them."""

    hidden: Tensor  # [batch, length, width]
    posterior: Posterior | None = None
    has_code: Tensor | None = None  # [batch]; false for texts that training decoded without their code


def next_token_targets(labels: Tensor, attention_mask: Tensor | None) -> Tensor:
    """What each position predicts. Padding predicts nothing and is never predicted, on whichever side it is."""
    targets = labels[:, 1:]
    if attention_mask is not None:
        real = attention_mask[:, -labels.shape[1] :].bool()
        targets = targets.masked_fill(~(real[:, 1:] & real[:, :-1]), IGNORED)
    return F.pad(targets, (0, 1), value=IGNORED)


def token_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Nats for each target, in its shape; zero where it is `IGNORED`."""
    losses = F.cross_entropy(logits.flatten(0, -2).float(), targets.flatten(), ignore_index=IGNORED, reduction="none")
    return losses.view(targets.shape)


def per_token(total: Tensor, targets: Tensor, num_items_in_batch: Tensor | int | None) -> Tensor:
    """`Trainer` gives the token count of all the batches whose gradients it adds up."""
    return total / ((targets != IGNORED).sum().clamp(min=1) if num_items_in_batch is None else num_items_in_batch)
