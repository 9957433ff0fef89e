"""The distribution of one input's latent."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

LOGVAR_RANGE = (-30.0, 20.0)


@dataclass
class Posterior:
    """A diagonal Gaussian for each text; both fields are [batch, latent]."""

    mean: Tensor
    logvar: Tensor

    @classmethod
    def from_moments(cls, moments: Tensor) -> "Posterior":
        """From an encoder's [batch, 2 * latent]. The variance is bounded, or one odd input could overflow it."""
        mean, logvar = moments.float().chunk(2, dim=-1)
        return cls(mean, logvar.clamp(*LOGVAR_RANGE))

    def sample(self, generator: torch.Generator | None = None) -> Tensor:
        """One draw for each text, differentiable in the mean and the variance."""
        device = self.mean.device if generator is None else generator.device
        noise = torch.randn(self.mean.shape, generator=generator, device=device).to(self.mean)
        return self.mean + noise * (0.5 * self.logvar).exp()

    def kl_per_dimension(self) -> Tensor:
        """KL from N(0, I) in nats, [batch, latent]."""
        mean, logvar = self.mean.float(), self.logvar.float()  # near the prior, half precision rounds it away
        return 0.5 * (mean.square() + logvar.expm1() - logvar)

    def kl(self) -> Tensor:
        """KL from N(0, I) in nats per text, [batch]."""
        return self.kl_per_dimension().sum(-1)

    def log_prob(self, latents: Tensor) -> Tensor:
        return standard_log_prob((latents - self.mean) * (-0.5 * self.logvar).exp()) - 0.5 * self.logvar.sum(-1)


def standard_log_prob(latents: Tensor) -> Tensor:
    """Log-density of N(0, I) over the last axis."""
    return -0.5 * (latents.square().sum(-1) + latents.shape[-1] * math.log(2 * math.pi))
