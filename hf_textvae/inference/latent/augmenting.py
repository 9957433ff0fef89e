"""Texts near a given one."""

from typing import NamedTuple

import numpy as np
import torch

from ...data.dataset import Examples
from ...data.holdout import loose_hashes
from ...modeling.processing import Processor
from ...modeling.vae import TextVAEModel
from ...progress import Progress
from ..decoding import decode_latents, generation_kwargs, room_to_rewrite
from ..scoring import embed_written, posteriors

MAX_NEIGHBOURS = 1000
ROUNDS = 10
GROWTH = 1.15  # of the noise, each round, for texts that keep coming back unchanged


class Neighbour(NamedTuple):
    text: str
    distance: float  # between its embedding and the source's


def augment(
    model: TextVAEModel,
    processor: Processor,
    texts: list[str],
    examples: Examples,
    count: int,
    strength: float,
    generator: torch.Generator | None,
) -> list[list[Neighbour]]:
    """Up to `count` for each text, nearest first. All differ by more than case and punctuation."""
    means = posteriors(model, examples).mean
    seen = [{key} for key in loose_hashes(texts)]
    found: list[list[Neighbour]] = [[] for _ in texts]
    order = np.argsort(examples.texts.lengths, kind="stable")
    options = generation_kwargs(max_new_tokens=room_to_rewrite(model, examples.texts.lengths))
    with Progress("Augmenting", count * len(texts)) as progress:
        for attempt in range(ROUNDS):
            if not len(rows := order.repeat([(count - len(found[row])) * (1 + (attempt > 0)) for row in order])):
                break
            centres = means[rows.tolist()]
            latents = centres + strength * GROWTH**attempt * torch.randn(centres.shape, generator=generator)
            tries = decode_latents(model, processor, latents, options)
            distances = (embed_written(model, processor, tries) - centres).norm(dim=1)
            for row, text, key, distance in zip(rows, tries, loose_hashes(tries), distances, strict=True):
                if text and key not in seen[row] and len(found[row]) < count:
                    seen[row].add(key)
                    found[row].append(Neighbour(text, float(distance)))
            progress.advance(sum(map(len, found)) - progress.done)
    return [sorted(neighbours, key=lambda neighbour: neighbour.distance) for neighbours in found]
