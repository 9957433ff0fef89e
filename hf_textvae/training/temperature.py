"""Undoing the overconfidence that many passes over little data leave in a decoder."""

import numpy as np
import torch

from ..data.dataset import Examples
from ..inference.devices import seeded
from ..inference.scoring import batches
from ..modeling.losses import IGNORED, token_cross_entropy
from ..modeling.text_model import HEAD_ROWS, TextModel

SCALES = (0.7, 0.8, 0.9, 1.0, 1.1)


@torch.no_grad()
def fit_temperature(model: TextModel, held_out: Examples) -> float:
    """Scale the head's input by the one number that suits these texts best, and return it."""
    head, losses = model.get_output_embeddings(), np.zeros(len(SCALES))
    with seeded(0, model.device):
        for _, batch in batches(model, held_out, "Calibrating"):
            real = batch.targets != IGNORED
            hidden = model.teacher_force(batch.input_ids, **batch.source).hidden[real]
            for states, targets in zip(hidden.split(HEAD_ROWS), batch.targets[real].split(HEAD_ROWS), strict=True):
                scores = states @ head.weight.T
                losses += [token_cross_entropy(scale * scores + head.bias, targets).sum().item() for scale in SCALES]
    # The loss is smooth and convex in the scale, so a curve through five points finds its lowest.
    candidates = np.linspace(SCALES[0], SCALES[-1], 41)
    best = float(candidates[np.polynomial.Polynomial.fit(SCALES, losses, 4)(candidates).argmin()])
    model.get_decoder().final_norm.weight.mul_(best)
    return best
