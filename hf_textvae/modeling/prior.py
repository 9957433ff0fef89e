"""Priors that are fitted to the training texts' latents. They serve sampling; KL is always taken from N(0, I)."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn
from transformers import initialization as init

from hf_textvae_runtime.draws import Mixture

from .posterior import Posterior, standard_log_prob
from .torch_search import TorchSource

MIN_GROUP_TEXTS = 5  # a decoder can turn the centre of fewer back into one of them


class Prior(nn.Module, ABC):
    """Equal to N(0, I) until it is fitted."""

    latent_size: int

    def sample(self, count: int, spread: float = 1.0, generator: torch.Generator | None = None) -> Tensor:
        """[count, latent]. A `spread` below 1 keeps draws nearer the centres, where texts are more fluent."""
        latents = self.mixture().sample(count, self.latent_size, spread, TorchSource(generator))
        return torch.from_numpy(latents).to(next(self.buffers()))

    @abstractmethod
    def mixture(self) -> Mixture: ...

    @abstractmethod
    def reset(self) -> None:
        """To N(0, I), in what has not been loaded."""

    @abstractmethod
    def forget(self) -> None:
        """To N(0, I), whatever has been loaded."""


class MixturePrior(Prior):
    """Of Gaussians with full covariances."""

    log_weights: Tensor  # [components]
    means: Tensor  # [components, latent]
    scales: Tensor  # [components, latent, latent]; Cholesky factors of the covariances

    def __init__(self, components: int, latent_size: int) -> None:
        super().__init__()
        self.latent_size = latent_size
        self.register_buffer("log_weights", torch.empty(components))
        self.register_buffer("means", torch.empty(components, latent_size))
        self.register_buffer("scales", torch.empty(components, latent_size, latent_size))

    def reset(self) -> None:
        init.zeros_(self.log_weights)
        init.zeros_(self.means)
        init.copy_(self.scales, torch.eye(self.means.shape[1]).expand_as(self.scales))

    def forget(self) -> None:
        self.log_weights.zero_()
        self.means.zero_()
        self.scales.copy_(torch.eye(self.means.shape[1]))

    def mixture(self) -> Mixture:
        return _mixture(self.log_weights.float().softmax(0), self.means, self.scales)

    def log_prob(self, latents: Tensor) -> Tensor:
        """On the device of `latents`."""
        return self._joint_log_prob(latents.float()).logsumexp(-1)

    def _joint_log_prob(self, latents: Tensor) -> Tensor:
        """log p(component, latent), [rows, components]."""
        means, scales, log_weights = (part.to(latents) for part in (self.means, self.scales, self.log_weights))
        whiten = torch.linalg.inv(scales)
        offsets = (whiten @ means.unsqueeze(-1)).flatten()
        densities = [
            standard_log_prob(torch.addmm(-offsets, rows, whiten.flatten(0, 1).T).unflatten(1, self.means.shape))
            for rows in latents.split(512)
        ]
        log_volumes = scales.diagonal(dim1=1, dim2=2).log().sum(-1)
        return torch.cat(densities) - log_volumes + log_weights.log_softmax(0)

    @torch.no_grad()
    def fit(self, posterior: Posterior, generator: torch.Generator, rounds: int = 12) -> None:
        """Expectation-maximisation. Each text counts as its whole posterior, so no component can shrink to a point."""
        fitted = MixturePrior(*self.means.shape)  # on the CPU, and apart, so that a failure leaves this one whole
        fitted._fit(posterior.mean.float().cpu(), posterior.logvar.float().cpu().exp(), generator, rounds)
        self.load_state_dict(fitted.state_dict())

    def _fit(self, means: Tensor, variances: Tensor, generator: torch.Generator, rounds: int) -> None:
        components, latent_size = self.means.shape
        seeds = means[torch.randperm(len(means), generator=generator).repeat(components)[:components]]
        owners = torch.cdist(means, seeds).argmin(1)
        # A component with few texts borrows the spread of them all, as if it had this many more.
        borrowed = 0.25 * latent_size
        spread = torch.diag(means.var(0, correction=0) + variances.mean(0))
        for remaining in reversed(range(rounds)):
            if not remaining:
                owners = _without_small_groups(owners, self._joint_log_prob(means))
            for part in range(components):
                rows = owners == part
                own = means[rows]
                self.means[part] = own.sum(0) / max(len(own), 1)
                centred = own - self.means[part]
                scatter = centred.T @ centred + torch.diag(variances[rows].sum(0)) + borrowed * spread
                self.scales[part] = torch.linalg.cholesky(scatter / (len(own) + borrowed))
            self.log_weights.copy_((owners.bincount(minlength=components) + 1e-3).log())
            owners = self._joint_log_prob(means).argmax(1)


class GroupPrior(Prior):
    """Over meanings alone: the centres of many small groups of training texts. Its draws leave the wording out."""

    shares: Tensor  # [groups]; of the texts, and zero for a place that no group has
    centres: Tensor  # [groups, meaning]
    spreads: Tensor  # [meaning]; of the texts about their centres

    def __init__(self, groups: int, meaning_size: int, latent_size: int) -> None:
        super().__init__()
        self.latent_size = latent_size
        self.register_buffer("shares", torch.empty(groups))
        self.register_buffer("centres", torch.empty(groups, meaning_size))
        self.register_buffer("spreads", torch.empty(meaning_size))

    def reset(self) -> None:
        init.ones_(self.shares)
        init.zeros_(self.centres)
        init.ones_(self.spreads)

    def forget(self) -> None:
        """It rests on frozen weights alone, so it holds whatever becomes of the others."""

    def mixture(self) -> Mixture:
        return _mixture(self.shares, self.centres, self.spreads)

    @torch.no_grad()
    def fit(
        self, posterior: Posterior, generator: torch.Generator, unit: Callable[[Tensor], Tensor], rounds: int = 8
    ) -> None:
        """k-means by the cosines of `unit` vectors."""
        meanings = posterior.mean[:, : len(self.spreads)].float().cpu()
        directions, groups = unit(meanings), len(self.shares)
        centres = meanings[torch.randperm(len(meanings), generator=generator).repeat(groups)[:groups]]
        for _ in range(rounds):
            cosines = directions @ unit(centres).T
            owners = _without_small_groups(cosines.argmax(1), cosines)
            counts = owners.bincount(minlength=groups)
            centres = torch.zeros_like(centres).index_add_(0, owners, meanings) / counts[:, None].clamp(min=1)
        self.shares.copy_(counts / len(meanings))
        self.centres.copy_(centres)
        self.spreads.copy_((meanings - centres[owners]).square().mean(0).sqrt())


def _mixture(*parts: Tensor) -> Mixture:
    return Mixture(*(part.float().cpu().numpy() for part in parts))


def _without_small_groups(owners: Tensor, affinities: Tensor) -> Tensor:
    """Their texts join the large group that suits them best. `affinities` is [texts, groups]."""
    counts = owners.bincount(minlength=affinities.shape[1])
    is_small = counts < MIN_GROUP_TEXTS
    if counts.max() < MIN_GROUP_TEXTS:
        return torch.zeros_like(owners)
    moved = is_small[owners]
    return owners.masked_scatter(moved, affinities[moved].masked_fill(is_small, -torch.inf).argmax(1))
