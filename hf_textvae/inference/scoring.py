"""Passes over known texts: their posteriors, and what they cost the decoder."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from hf_textvae_runtime.batching import GROUP_TOKENS

from ..data.batching import length_groups
from ..data.dataset import Batch, Examples
from ..modeling.losses import IGNORED
from ..modeling.posterior import Posterior
from ..modeling.processing import Processor
from ..modeling.text_model import TextModel
from ..modeling.vae import TextVAEModel
from ..progress import Progress
from .inputs import written_examples


def batches(model: TextModel, examples: Examples, description: str) -> Iterator[tuple[np.ndarray, Batch]]:
    """Rows of like length and their batch, with progress."""
    lengths = examples.texts.lengths
    if examples.sources is not None:
        lengths = np.maximum(lengths, examples.sources.lengths)
    with Progress(description, lengths.sum()) as progress:
        for rows in length_groups(lengths, GROUP_TOKENS):
            yield rows, examples.batch(rows, model.device)
            progress.advance(lengths[rows].sum())


@torch.no_grad()
def batch_losses(model: TextModel, batch: Batch, latents: Tensor | None = None) -> Tensor:
    """Nats for each token, given the batch's source or `latents`. A VAE with no latents gets no code."""
    conditioning = model.condition(**batch.source if latents is None else {"latents": latents})
    return model.token_losses(model.hidden_states(batch.input_ids, conditioning=conditioning), batch.targets)


def sequence_losses(
    model: TextModel, examples: Examples, latents: Tensor | None = None, with_end: bool = True
) -> np.ndarray:
    """Nats per text, in the order of the examples. Without their end, they are scored as the starts of texts."""
    losses = np.zeros(len(examples))
    for rows, batch in batches(model, examples, "Scoring"):
        if not with_end:
            batch.targets[batch.targets == examples.texts.eos_id] = IGNORED
        losses[rows] = batch_losses(model, batch, None if latents is None else latents[rows]).sum(1).cpu().numpy()
    return losses


@torch.no_grad()
def posteriors(model: TextVAEModel, examples: Examples) -> Posterior:
    """On the CPU, in the order of the examples."""
    found = Posterior(*torch.empty(2, len(examples), *model.bottleneck.shape))
    for rows, batch in batches(model, examples, "Encoding"):
        posterior = model.encode(batch.input_ids, **batch.source)
        found.mean[rows], found.logvar[rows] = posterior.mean.cpu(), posterior.logvar.cpu()
    return found


def embed_written(model: TextVAEModel, processor: Processor, texts: list[str]) -> Tensor:
    """The posterior means of texts that need not fit the model."""
    return posteriors(model, written_examples(model, processor, texts)).mean
