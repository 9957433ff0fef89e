"""New texts that have given values of an attribute."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...data.holdout import loose_hashes
from ...modeling.processing import Processor
from ...modeling.vae import TextVAEModel
from ...progress import Progress
from ..decoding import decode_latents
from ..scoring import embed_written
from .attributes import CONFIDENCE, STRIDE, Attribute

ROUNDS = 6
PATIENCE = 2  # rounds without a new text
DRAWS = (2000, 50_000)
DECODED_AT_ONCE = 10_000
MAX_STRIDES = 12


def sample_with_values(
    model: TextVAEModel,
    processor: Processor,
    attribute: Attribute,
    values: list[int],
    count: int,
    options: dict[str, Any],
) -> list[list[str]]:
    """For each value, up to `count` different texts that the probe reads as it."""
    found: dict[int, dict[int, str]] = {value: {} for value in values}
    misses = dict.fromkeys(values, 0)
    with Progress("Sampling", count * len(found)) as progress:
        for _ in range(ROUNDS * (1 + 2 * count * len(found) // DECODED_AT_ONCE)):
            if not (short := [value for value in found if len(found[value]) < count and misses[value] < PATIENCE]):
                break
            tries = [min(2 * (count - len(found[value])) + 8, DECODED_AT_ONCE // len(short)) for value in short]
            wanted = torch.tensor(short).repeat_interleave(torch.tensor(tries))
            latents = _likely_latents(model, attribute, short, tries, options.get("generator"))
            texts = decode_latents(model, processor, _climbed(attribute, latents, wanted), options)
            chances = attribute.probabilities(embed_written(model, processor, texts))[np.arange(len(texts)), wanted]
            before = {value: len(found[value]) for value in short}
            for value, text, key, chance in zip(wanted.tolist(), texts, loose_hashes(texts), chances, strict=True):
                if text and chance >= CONFIDENCE and len(found[value]) < count:
                    found[value].setdefault(key, text)
            for value in short:
                misses[value] += len(found[value]) == before[value]
            progress.advance(sum(map(len, found.values())) - progress.done)
    return [list(found[value].values()) for value in values]


def _likely_latents(
    model: TextVAEModel, attribute: Attribute, values: list[int], tries: list[int], generator: torch.Generator | None
) -> Tensor:
    """Of many draws from the prior, those that look most like each value."""
    size = int(np.clip(2 * len(attribute.values) * max(tries), *DRAWS))
    draws = model.prior.sample(size, model.config.prior_spread, generator).float().cpu()
    chances = attribute.probabilities(draws).clip(max=CONFIDENCE)  # or only the most blatant would be taken
    best = [np.argsort(-chances[:, value], kind="stable")[:count] for value, count in zip(values, tries, strict=True)]
    return draws[np.concatenate(best)]


def _climbed(attribute: Attribute, latents: Tensor, wanted: Tensor) -> Tensor:
    """A rare value has few draws near it, so those are moved up the probe's slope."""
    for _ in range(MAX_STRIDES):
        unsure = torch.from_numpy(attribute.probabilities(latents)[np.arange(len(latents)), wanted] < CONFIDENCE)
        latents[unsure] += STRIDE * attribute.radius * attribute.uphill(latents[unsure], wanted[unsure])
    return latents
