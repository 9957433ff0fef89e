"""Texts on the way from one to another."""

import numpy as np
import torch
from torch import Tensor

from ...data.holdout import first_copies, loose_hashes
from ...modeling.processing import Processor
from ...modeling.vae import TextVAEModel
from ..decoding import decode_latents, generation_kwargs, to_texts
from .geometry import path_between
from .lexicon import Lexicon, stutters
from .meanings import unit_vectors

POINTS = 24
BEAMS = 6
DETOUR = 0.15  # these are costs, beside the squared share of the way by which a text misses its step
REPEAT = 0.5


def interpolate(
    model: TextVAEModel, processor: Processor, ends: list[str], latents: Tensor, steps: int, spherical: bool, beams: int
) -> list[str]:
    """Even steps of a latent are not even steps of what it decodes to, which keeps to one end and then leaps.

    So with a meaning, many points are decoded and read back, and each step takes the text that lies nearest to it.
    """
    options, (start, end) = generation_kwargs(beams), latents
    if not model.config.meaning_size:
        return decode_latents(model, processor, path_between(start, end, steps, spherical), options)
    start, end = model.meaning.without_wording(latents)
    points = path_between(start, end, POINTS, spherical)
    options = generation_kwargs(max(beams, BEAMS), num_return_sequences=BEAMS)
    texts = _well_formed(Lexicon(model), ends, to_texts(processor, model.generate(latents=points, **options)))
    vectors = unit_vectors(model, processor, texts)
    angles = (vectors @ vectors[:2].T).clamp(-1, 1).acos()  # [texts, ends]
    shares = angles[:, 0] / angles.sum(1).clamp(min=1e-6)
    detours = angles.sum(1) / angles[1, 0].clamp(min=0.1) - 1
    misses = (shares - torch.linspace(0, 1, steps)[1:-1, None]).square()
    chosen = _cheapest_rising((misses + DETOUR * detours.square()).numpy(), shares.numpy())
    return [ends[0], *(texts[row] for row in chosen), ends[1]]


def _well_formed(lexicon: Lexicon, ends: list[str], written: list[str]) -> list[str]:
    """The ends, and then each text once, but for those that repeat themselves or make up a word."""
    texts = [*ends, *written]
    words = [[word.form for word in own] for own in lexicon.words(texts)]
    had = [*words[0], *words[1]]
    return ends + [
        texts[row]
        for row in first_copies(loose_hashes(texts))
        if row >= 2
        and words[row]
        and not stutters(had, words[row])
        and not any(map(lexicon.is_rare, {*words[row]} - {*had}))
    ]


def _cheapest_rising(costs: np.ndarray, shares: np.ndarray) -> list[int]:
    """A text for each step, none further back than the one before. `costs` is [steps, texts]; the ends come first."""
    order = np.argsort(shares, kind="stable")
    costs = (costs + REPEAT * (np.arange(len(shares)) < 2))[:, order]
    ranks = np.arange(len(order))
    moves = np.where(ranks[:, None] > ranks, 0, np.where(ranks[:, None] == ranks, REPEAT, np.inf))  # [to, from]
    totals, parents = np.zeros(len(order)), []
    for step, own in enumerate(costs):
        ways = totals + (moves if step else np.zeros_like(moves))
        parents.append(ways.argmin(1))
        totals = ways.min(1) + own
    path = [int(totals.argmin())]
    for before in reversed(parents[1:]):
        path.append(int(before[path[-1]]))
    return order[path[::-1]].tolist()[: len(costs)]
