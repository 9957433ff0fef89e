"""Brings a pretrained encoder's features to a common size. Those of RoBERTa hardly differ from text to text."""

import torch
from torch import Tensor, nn
from transformers import initialization as init


class Standardiser(nn.Module):
    """The features are two layers side by side. Each is centred, and scaled as a whole to keep its geometry."""

    centre: Tensor  # [channels]
    scale: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.empty(channels))
        self.register_buffer("scale", torch.empty(channels))

    def reset(self) -> None:
        init.zeros_(self.centre)
        init.ones_(self.scale)

    def fit(self, features: Tensor) -> None:
        self.centre.copy_(features.mean(0))
        variances = features.var(0).view(2, -1).sum(1, keepdim=True)
        self.scale.view(2, -1).copy_((2 * variances).clamp(min=1e-12).rsqrt())

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.centre) * self.scale
