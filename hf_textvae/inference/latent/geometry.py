"""Paths through the latent space."""

import torch
from torch import Tensor


def path_between(start: Tensor, end: Tensor, steps: int, spherical: bool) -> Tensor:
    """[steps, latent], ends included. A straight line dips towards the origin, where few latents lie, unlike an arc."""
    shares = torch.linspace(0, 1, steps)[:, None]
    angle = torch.cosine_similarity(start, end, dim=0).clamp(-1, 1).acos()
    if not spherical or angle.sin() < 1e-3 or min(start.norm(), end.norm()) < 1e-6:  # no one arc joins them
        return torch.lerp(start, end, shares)
    direction = ((1 - shares) * angle).sin() * start / start.norm() + (shares * angle).sin() * end / end.norm()
    return direction / angle.sin() * torch.lerp(start.norm(), end.norm(), shares)


def latent_grid(side: int) -> Tensor:
    """[side * side, 2] in reading order, spaced so that each cell holds an equal share of N(0, I)."""
    marks = torch.special.ndtri((torch.arange(side) + 0.5) / side)
    return torch.cartesian_prod(marks.flip(0), marks).flip(1)
