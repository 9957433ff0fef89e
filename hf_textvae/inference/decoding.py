"""Writing texts in batches through `generate`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..modeling.errors import InputError
from ..modeling.processing import Processor, tokenizer_of
from ..modeling.text_model import TextModel
from ..modeling.tokenization import BROKEN_CHARACTER
from ..modeling.vae import TextVAEModel
from ..progress import Progress

ROWS_AT_ONCE = 256  # beams included
MAX_BEAMS = 256
MAX_COUNT = 100_000  # of steps along a path, importance samples, new tokens and the like
MAX_SAMPLES = 10_000_000
MAX_LENGTH_PENALTY = 5
MIN_TEMPERATURE = 1e-6  # below it, sampling is greedy search but for overflow


@dataclass(frozen=True)
class Candidate:
    """A text and the score that it was ranked by: its log-probability over length ** length_penalty.

    A model with a `Consensus` adds its agreement.
    """

    text: str
    score: float
    confidence: float | None = None  # these two are there if they were asked for
    unfamiliar: bool | None = None  # its source is unlike those of training


def generator_for(seed: int | torch.Generator | None) -> torch.Generator | None:
    """Each call draws from its own, so that neither another thread nor the device changes what a seed gives."""
    if seed is None or isinstance(seed, torch.Generator):
        return seed
    check_seed(seed)
    return torch.Generator().manual_seed(int(seed))


def check_seed(seed: Any) -> None:
    if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**32):
        raise InputError(f"`seed` is {seed!r}; give a whole number from 0 to {2**32 - 1}.")


def check_count(name: str, value: Any, minimum: int = 1, maximum: int = MAX_COUNT) -> None:
    if not isinstance(value, int | np.integer) or value < minimum:
        raise InputError(f"`{name}` is {value!r}; give a whole number of at least {minimum}.")
    if value > maximum:
        raise InputError(f"`{name}` is {value:,}, over the limit of {maximum:,}.")


def generation_kwargs(num_beams: int = 1, temperature: float = 0.0, **more: Any) -> dict[str, Any]:
    """Arguments for `generate`: greedy or beam search at temperature 0, sampling above it."""
    check_count("num_beams", num_beams, maximum=MAX_BEAMS)
    if not 0 <= temperature < math.inf:
        raise InputError(
            f"`temperature` is {temperature}; give a number above 0 to sample, or 0 for the likeliest words."
        )
    more = {name: value for name, value in more.items() if value is not None}
    check_count("max_new_tokens", more.get("max_new_tokens", 1))
    check_count("no_repeat_ngram_size", more.get("no_repeat_ngram_size", 0), minimum=0)
    if not abs(more.get("length_penalty", 0)) <= MAX_LENGTH_PENALTY:
        limit = MAX_LENGTH_PENALTY
        raise InputError(f"`length_penalty` is {more['length_penalty']}; give a number from -{limit} to {limit}.")
    samples = temperature >= MIN_TEMPERATURE
    sampling = {"do_sample": True, "temperature": float(temperature)} if samples else {"do_sample": False}
    return {"num_beams": num_beams, **sampling, **more}


def to_texts(processor: Processor, sequences: Tensor) -> list[str]:
    """Broken characters are dropped here too, since the tokenizers of earlier models leave them in."""
    texts = tokenizer_of(processor).backend_tokenizer.decode_batch(sequences.tolist())
    return [text.replace(BROKEN_CHARACTER, "").strip() for text in texts]


def decode_latents(model: TextVAEModel, processor: Processor, latents: Tensor, options: dict[str, Any]) -> list[str]:
    texts: list[str] = []
    with Progress("Decoding", len(latents)) as progress:
        for chunk in latents.split(max(ROWS_AT_ONCE // options["num_beams"], 1)) if len(latents) else ():
            texts += to_texts(processor, model.generate(latents=chunk, **options))
            progress.advance(len(chunk))
    return texts


def room_to_rewrite(model: TextModel, lengths: np.ndarray) -> int:
    """A token limit under which no text's reconstruction has to be cut short."""
    wanted = max(model.generation_config.max_new_tokens or 0, 1.25 * lengths.max(initial=0) + 2)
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
