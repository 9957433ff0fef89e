"""A VAE's latent: the bottleneck that leads from a text to it, and from it to the decoder's code."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import initialization as init

from hf_textvae_runtime.latents import checked_latents

from .layers import masked_mean, norm
from .posterior import Posterior
from .prior import MixturePrior

if TYPE_CHECKING:
    from .vae import TextVAEModel


class Bottleneck(ABC):
    """The latent's shape, and the way into it and out of it.

    A view of a VAE, which holds the weights under the names that checkpoints know.
    """

    def __init__(self, model: "TextVAEModel") -> None:
        self.model, self.config = model, model.config

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Of one text's latent."""

    @abstractmethod
    def build(self) -> None:
        """Add its layers and its prior to the model."""

    @abstractmethod
    def pool(self, inputs: Tensor, mask: Tensor) -> Tensor:
        """Run the encoder, and keep what `posterior` needs."""

    @abstractmethod
    def posterior(self, features: Tensor) -> Posterior: ...

    def encode(
        self, inputs: Tensor | None, attention_mask: Tensor | None, features: Tensor | None, **own: Tensor | None
    ) -> Posterior:
        """`features` are stored ones of a frozen encoder, and `own` its tokens and mask."""
        if features is None:
            read = own.values() if self.config.encoder_has_tokenizer else (inputs, attention_mask)
            features = self.model.text_features(*read)
        return self.posterior(features)

    def learnt(self, posterior: Posterior) -> Posterior:
        """The part that training shapes, and whose KL is the rate."""
        return posterior

    def for_training(self, posterior: Posterior, latents: Tensor) -> tuple[Tensor, Tensor]:
        """Those draws as the decoder is to get them, and which of them still have their learnt part."""
        return latents, torch.ones(len(latents), dtype=torch.bool, device=latents.device)

    def unit(self, latents: Tensor) -> Tensor:
        """Vectors whose cosines say how alike texts are."""
        return F.normalize(latents, dim=1)

    @abstractmethod
    def fit_prior(self, posterior: Posterior, generator: torch.Generator) -> None: ...

    @abstractmethod
    def code(self, latents: Tensor) -> Tensor:
        """What the decoder is conditioned on, [batch, code_size]."""

    def kl_penalty(self, posterior: Posterior, has_code: Tensor, weight: float) -> Tensor:
        """The KL term of the loss, summed over texts: weighted and floored in training, exact otherwise."""
        if not self.model.training:
            return posterior.kl_per_dimension().sum(0).sum()
        per_dimension = (self.learnt(posterior).kl_per_dimension() * has_code[:, None]).sum(0)
        return weight * per_dimension.clamp(min=self.config.free_bits * has_code.sum()).sum()

    def checked(self, latents: Any) -> Tensor:
        """One latent or a batch of them, as a batch on the model's device."""

        def as_tensor(given: Any) -> Tensor:
            return torch.as_tensor(given).to(self.model.no_code)

        return checked_latents(latents, self.shape, as_tensor, has_values=not torch.compiler.is_exporting())


class VectorBottleneck(Bottleneck):
    """One Gaussian vector for a text, from the mean of the encoder's states."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.config.latent_size,)

    def build(self) -> None:
        model, size, is_pretrained = self.model, self.config.latent_size, self.config.encoder_has_tokenizer
        channels = self.config.encoder.hidden_size * (2 if is_pretrained else 1)
        model.standardise = Standardiser(channels) if is_pretrained else None
        model.to_posterior = nn.Linear(channels, 2 * size)
        model.to_code = model.backend.code_projection(size)
        model.prior = MixturePrior(self.config.prior_components, size)

    def pool(self, inputs: Tensor, mask: Tensor) -> Tensor:
        if self.config.encoder_has_tokenizer:
            # The last states say what a text means, and have lost much of its wording. The first hold that.
            states = self.model.read_text(inputs, mask, output_hidden_states=True).hidden_states
            return torch.cat([norm(masked_mean(states[layer], mask)) for layer in (0, -1)], dim=1)
        pooled = masked_mean(self.model.read_text(inputs, mask).last_hidden_state, mask)
        # Scaled by the root of the length, so that a long text's latent is no fainter than a short one's.
        return pooled * (mask.sum(1, keepdim=True).sqrt() / 2).to(pooled)

    def posterior(self, features: Tensor) -> Posterior:
        if self.model.standardise is not None:
            features = self.model.standardise(features)
        return Posterior.from_moments(self.model.to_posterior(features))

    def code(self, latents: Tensor) -> Tensor:
        return self.model.to_code(latents.to(self.model.no_code))

    def fit_prior(self, posterior: Posterior, generator: torch.Generator) -> None:
        assert isinstance(self.model.prior, MixturePrior)
        self.model.prior.fit(posterior, generator)


class Standardiser(nn.Module):
    """Brings a pretrained encoder's features to a common size. Those of RoBERTa hardly differ from text to text.

    They are two layers side by side. Each is centred, and scaled as a whole to keep its geometry.
    """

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
