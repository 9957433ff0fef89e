"""Passes over known texts: their codes, and what they cost the decoder."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..data.batching import length_groups
from ..data.tokens import Batch, Examples
from ..modeling.losses import IGNORED
from ..modeling.ngram import NgramTable
from ..modeling.posterior import Posterior
from ..progress import Progress

GROUP_TOKENS = 2048
HEAD_ROWS = 256  # logits for this many tokens stay in a CPU's cache


def batches(model: Any, examples: Examples, description: str) -> Iterator[tuple[np.ndarray, Batch]]:
    """Rows of like length and their batch, with progress."""
    lengths = examples.texts.lengths
    if examples.sources is not None:
        lengths = np.maximum(lengths, examples.sources.lengths)
    with Progress(description, lengths.sum()) as progress:
        for rows in length_groups(lengths, GROUP_TOKENS):
            yield rows, examples.batch(rows, model.device)
            progress.advance(lengths[rows].sum())


@torch.no_grad()
def token_losses(model: Any, hidden: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy under the full softmax, [batch, length]; zero at padding."""
    head = model.get_output_embeddings()
    if isinstance(head, NgramTable):
        return head.losses(hidden, targets)
    pieces = zip(hidden.flatten(0, 1).split(HEAD_ROWS), targets.flatten().split(HEAD_ROWS), strict=True)
    losses = [
        F.cross_entropy(head(states).float(), wanted, ignore_index=IGNORED, reduction="none")
        for states, wanted in pieces
    ]
    return torch.cat(losses).view(targets.shape)


@torch.no_grad()
def batch_losses(model: Any, batch: Batch, latents: Tensor | None = None) -> Tensor:
    """Token losses given the batch's source, or `latents`. A VAE with no latents is told no code."""
    if model.config.model_type != "textvae":
        hidden = model.teacher_force(batch.input_ids, **batch.source).hidden
    elif latents is None:
        hidden = model.hidden_states(batch.input_ids, code=model.no_code[None])
    else:
        hidden = model.teacher_force(batch.input_ids, latents.to(model.no_code)).hidden
    return token_losses(model, hidden, batch.targets)


def text_losses(model: Any, examples: Examples, latents: Tensor | None = None) -> np.ndarray:
    """Nats per text, in the order of the examples."""
    losses = np.zeros(len(examples))
    for rows, batch in batches(model, examples, "Scoring"):
        losses[rows] = batch_losses(model, batch, None if latents is None else latents[rows]).sum(1).cpu().numpy()
    return losses


@torch.no_grad()
def posteriors(model: Any, examples: Examples) -> Posterior:
    """On the CPU, in the order of the examples."""
    codes = Posterior(*torch.empty(2, len(examples), model.config.latent_size))
    for rows, batch in batches(model, examples, "Encoding"):
        posterior = model.encode(batch.input_ids, **batch.source)
        codes.mean[rows], codes.logvar[rows] = posterior.mean.cpu(), posterior.logvar.cpu()
    return codes


def mean_losses(model: Any, examples: Examples) -> tuple[float, float]:
    """Reconstruction loss and KL per text, with the same noise on every call. Only a VAE has a KL."""
    if model.config.model_type != "textvae":
        return float(text_losses(model, examples).mean()), 0.0
    codes = posteriors(model, examples)
    latents = codes.sample(torch.Generator().manual_seed(0))
    return float(text_losses(model, examples, latents).mean()), float(codes.kl().mean())
