"""Writing texts in batches through `generate`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_textvae_runtime.arguments import (
    MAX_BEAMS,
    MAX_COUNT,
    MAX_SAMPLES,
    check_count,
    check_seed,
    generation_kwargs,
    tokens_to_rewrite,
)
from hf_textvae_runtime.batching import ROWS_AT_ONCE, inputs_at_once
from hf_textvae_runtime.texts import Candidate, decode_texts

from ..modeling.processing import Processor, tokenizer_of
from ..modeling.text_model import TextModel
from ..modeling.vae import TextVAEModel
from ..progress import Progress

# The runtime's, which the layers above take from here.
__all__ = ["MAX_BEAMS", "MAX_COUNT", "MAX_SAMPLES", "Candidate", "check_count", "check_seed", "generation_kwargs"]


def generator_for(seed: int | torch.Generator | None) -> torch.Generator | None:
    """Each call draws from its own, so that neither another thread nor the device changes what a seed gives."""
    if seed is None or isinstance(seed, torch.Generator):
        return seed
    check_seed(seed)
    return torch.Generator().manual_seed(int(seed))


def to_texts(processor: Processor, sequences: Tensor) -> list[str]:
    return decode_texts(tokenizer_of(processor).backend_tokenizer, sequences.tolist())


def decode_latents(model: TextVAEModel, processor: Processor, latents: Tensor, options: dict[str, Any]) -> list[str]:
    texts: list[str] = []
    with Progress("Decoding", len(latents)) as progress:
        for chunk in latents.split(inputs_at_once(options["num_beams"])) if len(latents) else ():
            texts += to_texts(processor, model.generate(latents=chunk, **options))
            progress.advance(len(chunk))
    return texts


def room_to_rewrite(model: TextModel, lengths: np.ndarray) -> int:
    wanted = tokens_to_rewrite(lengths, model.generation_config.max_new_tokens or 0)
    return int(min(wanted, model.backend.max_new_tokens))


def sample_texts(model: TextModel, processor: Processor, count: int, options: dict[str, Any]) -> list[str]:
    """Texts from nothing. A VAE draws a latent for each from its fitted prior."""
    texts: list[str] = []
    with Progress("Sampling", count) as progress:
        while len(texts) < count:
            starts = torch.full(
                (min(ROWS_AT_ONCE, count - len(texts)), 1), tokenizer_of(processor).bos_token_id, device=model.device
            )
            texts += to_texts(processor, model.generate(starts, attention_mask=torch.ones_like(starts), **options))
            progress.advance(len(starts))
    return texts
