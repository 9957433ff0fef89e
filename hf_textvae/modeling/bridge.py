"""From an encoder's features to what the decoder is conditioned on."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .configuration import CaptionerConfig
from .decoder_backends import DecoderBackend
from .layers import dropout, masked_mean, norm


def pool_image(states: Tensor, grid_size: int) -> Tensor:
    """An image encoder's last state as a summary and then a grid in reading order, [batch, 1 + cells, channels]."""
    if states.ndim == 4:
        picture, summary = states, states.mean((2, 3))
    else:
        side = math.isqrt(states.shape[1])  # class and register tokens, if any, come before the patches
        picture = states[:, -side * side :].mT.unflatten(2, (side, side))
        summary = states[:, 0] if states.shape[1] > side * side else states.mean(1)
    rows, columns = (_averaging(side, grid_size).to(picture) for side in picture.shape[2:])
    return torch.cat([summary[:, None], (rows.T @ picture @ columns).flatten(2).mT], dim=1)


def _averaging(side: int, cells: int) -> Tensor:
    """Adaptive pooling along one axis as a [side, cells] matrix, since MPS pools only sizes that divide."""
    return F.adaptive_avg_pool1d(torch.eye(side, device="cpu"), cells)


class Bridge(nn.Module):
    """Gives states [batch, length, width], or for the vector bridge a code [batch, 1, code_size]."""

    def __init__(self, config: CaptionerConfig, backend: DecoderBackend) -> None:
        super().__init__()
        channels = getattr(config.encoder, "hidden_size", None) or config.encoder.hidden_sizes[-1]
        width = config.decoder.hidden_size
        self.config = backend.dropout_config
        self.project = backend.source_projection(channels, as_states=config.bridge == "attention")
        self.cells = nn.Embedding(1 + config.grid_size**2, width) if config.reads_images else None
        self.to_code = backend.code_projection(width) if config.bridge == "vector" else None

    def forward(self, features: Tensor, mask: Tensor | None) -> Tensor:
        if self.project is not None:
            features = self.project(dropout(norm(features), self.config.dropout, self.training))
        if self.cells is not None:
            features = norm(features + self.cells.weight)
        if self.to_code is None:
            return features
        # The bend lets a cell's position and content meet before the mean, which would otherwise lose the layout.
        return self.to_code(norm(masked_mean(F.relu(features), mask)))[:, None]
