"""A dense autoencoder for arrays."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from transformers.utils import ModelOutput, can_return_tuple

from .base import NativeModel
from .configuration import CLASSICS_FORMAT, VersionedConfig
from .errors import refuse_arguments
from .posterior import Posterior

BIT_NOISE = 2.0  # in training, before a binary code's logistic: only a saturated unit gets its message through


class AutoencoderConfig(VersionedConfig):
    """`hidden_sizes` lead from the input to the code, and back in reverse."""

    model_type = "textvae_autoencoder"

    format_version: int = CLASSICS_FORMAT
    shape: list[int] | tuple[int, ...] = (28, 28)  # of one row
    hidden_sizes: list[int] | tuple[int, ...] = (512, 256)
    latent_size: int = 30
    bottleneck: str = "linear"  # or "logistic", "binary", "gaussian"
    bounded: bool = False  # values lie from 0 to 1
    from_bytes: bool = False  # they were bytes, divided by 255
    input_noise: float = 0.0  # the deviation of Gaussian noise on the input, in training


@dataclass
class AutoencoderOutput(ModelOutput):
    """`squared_error` and `kl` are summed over a row, [batch]."""

    code: Tensor | None = None
    reconstruction: Tensor | None = None
    squared_error: Tensor | None = None
    kl: Tensor | None = None


def _dense(sizes: list[int]) -> nn.Sequential:
    layers = [layer for inputs, outputs in pairwise(sizes) for layer in (nn.Linear(inputs, outputs), nn.SiLU())]
    return nn.Sequential(*layers[:-1])


class ArrayAutoencoder(NativeModel):
    config: AutoencoderConfig
    task = "arrays"
    description = "an autoencoder for arrays"
    main_input_name = "values"
    centre: Tensor
    scale: Tensor
    pca_axes: Tensor  # of the training rows, so that the model can always be shown beside PCA

    def __init__(self, config: AutoencoderConfig) -> None:
        super().__init__(config)
        sizes, halves = [math.prod(config.shape), *config.hidden_sizes], 1 + (config.bottleneck == "gaussian")
        self.register_buffer("centre", torch.zeros(sizes[0]))
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("pca_axes", torch.zeros(config.latent_size, sizes[0]))
        inward, outward = _dense([*sizes, halves * config.latent_size]), _dense([config.latent_size, *sizes[::-1]])
        self.blocks = nn.ModuleList([inward, outward])
        self.post_init()

    def inner_layers(self) -> list[nn.Module]:
        return [self.blocks]

    def _read(self, values: Tensor) -> Tensor:
        return self.blocks[0]((values.flatten(1).to(self.centre) - self.centre) / self.scale)

    def posterior(self, values: Tensor) -> Posterior:
        """Only for the Gaussian bottleneck."""
        return Posterior.from_moments(self._read(values))

    def encode(self, values: Tensor) -> Tensor:
        """[batch, ...] to [batch, latent]. A Gaussian code is its mean, and a binary one is rounded in eval mode."""
        kind = self.config.bottleneck
        if kind == "gaussian":
            return self.posterior(values).mean
        code = self._read(values)
        if kind == "binary":
            return (code + BIT_NOISE * torch.randn_like(code)).sigmoid() if self.training else (code > 0).to(code)
        return code.sigmoid() if kind == "logistic" else code

    def decode(self, code: Tensor) -> Tensor:
        written = self.blocks[1](code.to(self.centre))
        values = written.sigmoid() if self.config.bounded else written * self.scale + self.centre
        return values.unflatten(1, tuple(self.config.shape))

    def pca_encode(self, values: Tensor) -> Tensor:
        return (values.flatten(1) - self.centre) @ self.pca_axes.T

    def pca_decode(self, code: Tensor) -> Tensor:
        return (code @ self.pca_axes + self.centre).unflatten(1, tuple(self.config.shape))

    @can_return_tuple
    def forward(self, values: Tensor, **unknown: Any) -> AutoencoderOutput:
        """A Gaussian code is drawn, not its mean."""
        refuse_arguments(self, unknown)
        noisy, kl = values, None
        if self.training and self.config.input_noise:
            noisy = values + self.config.input_noise * torch.randn_like(values)
        if self.config.bottleneck == "gaussian":
            posterior = self.posterior(noisy)
            code, kl = posterior.sample(), posterior.kl()
        else:
            code = self.encode(noisy)
        reconstruction = self.decode(code)
        error = (reconstruction.flatten(1) - values.flatten(1)).square().sum(1)
        return AutoencoderOutput(code=code, reconstruction=reconstruction, squared_error=error, kl=kl)
