"""The training loss at the head: chunked, so that it never holds all the logits, and sampled or contrastive."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..data.dataset import Batch
from ..modeling.losses import IGNORED
from ..modeling.text_model import TextModel
from .negatives import Negatives

CHUNK_LOGITS = 2**20  # on a CPU; small enough to stay in cache between the three multiplies
MIN_ROWS = 192  # with fewer, a multiply waits for the weights to come from memory


class Loss(NamedTuple):
    """Sums over some rows."""

    total: Tensor  # to follow
    nll: Tensor  # these two are for the log and the rate, and carry no gradient
    kl: Tensor | float = 0.0


def text_loss(
    model: TextModel, batch: Batch, kl_weight: float, smoothing: float = 0.0, negatives: Negatives | None = None
) -> Loss:
    hidden, posterior, has_code = model.teacher_force(batch.input_ids, **batch.source)
    places = (batch.targets.flatten() != IGNORED).nonzero().flatten()
    hidden, targets = hidden.flatten(0, 1).index_select(0, places), batch.targets.flatten()[places]
    loss, nll = head_loss(model.get_output_embeddings(), hidden, targets, smoothing, negatives)
    if posterior is None:
        return Loss(loss, nll)
    bottleneck = model.bottleneck
    rate = bottleneck.learnt(posterior).kl().sum().detach()
    return Loss(loss + bottleneck.kl_penalty(posterior, has_code, kl_weight), nll, rate)


class _HeadLoss(torch.autograd.Function):
    """Summed cross-entropy. Its gradients are worked out with it, chunk by chunk, while the logits are at hand."""

    @staticmethod
    def forward(
        context: Any, hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: float
    ) -> tuple[Tensor, Tensor]:
        hidden_grad, bias_grad = torch.empty_like(hidden), torch.zeros_like(bias)
        weight_grad = torch.zeros_like(weight) if context.needs_input_grad[1] else None
        nll, smoothed = hidden.new_zeros(()), hidden.new_zeros(())
        rows = max(CHUNK_LOGITS * (1 if hidden.is_cpu else 64) // len(weight), MIN_ROWS)
        for states, wanted, grad in zip(hidden.split(rows), targets.split(rows), hidden_grad.split(rows), strict=True):
            log_probs = torch.addmm(bias, states, weight.T).log_softmax(-1)
            nll -= log_probs.gather(1, wanted[:, None]).sum()
            if smoothing:
                smoothed -= log_probs.mean(1).sum()
            # Clamped, because denormal probabilities slow a CPU's multiplies many times over.
            logit_grad = log_probs.clamp_(min=-40).exp_()
            if smoothing:
                logit_grad -= smoothing / len(weight)
            logit_grad.scatter_add_(1, wanted[:, None], logit_grad.new_full((len(wanted), 1), smoothing - 1))
            torch.mm(logit_grad, weight, out=grad)
            if weight_grad is not None:
                weight_grad.addmm_(logit_grad.T, states)
            bias_grad += logit_grad.sum(0)
        context.save_for_backward(hidden_grad, weight_grad, bias_grad)
        context.mark_non_differentiable(nll)
        return (1 - smoothing) * nll + smoothing * smoothed, nll

    @staticmethod
    def backward(context: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        return *(None if grad is None else grad * scale for grad in context.saved_tensors), None, None


def head_loss(
    head: nn.Linear, hidden: Tensor, targets: Tensor, smoothing: float = 0.0, negatives: Negatives | None = None
) -> tuple[Tensor, Tensor]:
    """The summed training loss, and the plain cross-entropy for the log. `hidden` is [tokens, width].

    With `negatives`, only the batch's own tokens and a draw of others are scored, the others standing for all the rest.
    """
    weight: Tensor = head.weight
    bias: Tensor = weight.new_zeros(len(weight)) if head.bias is None else head.bias
    if negatives is not None and negatives.contrastive:
        with torch.autocast(hidden.device.type, enabled=False):
            return _noise_contrast(hidden.float(), weight, bias, targets, negatives)
    if negatives is not None:
        scored, targets, boost = negatives.draw(targets)
        weight, bias = F.embedding(scored, weight, sparse=weight.is_cpu), bias.index_select(0, scored) + boost
    with torch.autocast(hidden.device.type, enabled=False):
        return _HeadLoss.apply(hidden.float(), weight, bias, targets, smoothing)


def _noise_contrast(
    hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, negatives: Negatives
) -> tuple[Tensor, Tensor]:
    """Noise-contrastive estimation (Mnih and Teh 2012). At its optimum the logits are log-probabilities."""
    noise, odds = negatives.noise(), bias - negatives.chances.log()
    true = (hidden * F.embedding(targets, weight, sparse=weight.is_cpu)).sum(1) + odds[targets]
    false = torch.addmm(odds[noise], hidden, F.embedding(noise, weight, sparse=weight.is_cpu).T)
    with torch.no_grad():  # for the log: the noise stands for every token but the target
        own = true + negatives.chances[targets].log()
        rest = false.masked_fill(noise == targets[:, None], -torch.inf).logsumexp(1)
        nll = F.softplus(rest - own).sum()
    # Clamped, because denormal gradients slow a CPU's multiplies many times over.
    return F.softplus(-true).sum() + F.softplus(false.clamp(min=-30)).sum(), nll
