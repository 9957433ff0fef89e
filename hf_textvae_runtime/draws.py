"""Random draws: of the next token, and of a VAE's latent. They are made on the CPU, so a seed holds on any device."""

from typing import NamedTuple, Protocol

import numpy as np


class RandomSource(Protocol):
    def uniform(self, count: int) -> np.ndarray:
        """From [0, 1), in float32."""

    def normal(self, count: int) -> np.ndarray:
        """In float32."""

    def choice(self, weights: np.ndarray, count: int) -> np.ndarray:
        """Places in `weights`, with replacement."""


def draw_tokens(scores: np.ndarray, temperature: float, top_p: float, source: RandomSource) -> np.ndarray:
    """A place in each row of `scores`, for one random number a row."""
    best = scores.max(1, keepdims=True)
    if not np.isfinite(best).all():
        raise RuntimeError("The model's probabilities are not finite, so nothing can be sampled from them.")
    weights = np.exp((scores - best) / temperature)
    if top_p < 1:
        _keep_nucleus(weights, top_p)
    ladder = weights.cumsum(1, dtype=np.float64)
    heights = (1 - source.uniform(len(ladder)))[:, None] * ladder[:, -1:]
    return (ladder < heights).sum(1)


def _keep_nucleus(weights: np.ndarray, top_p: float) -> None:
    rising = weights.argsort(1)
    shares = np.take_along_axis(weights, rising, 1).cumsum(1, dtype=np.float64)
    rows, ranks = (shares[:, :-1] <= (1 - top_p) * shares[:, -1:]).nonzero()  # the best always stays
    weights[rows, rising[rows, ranks]] = 0


class Mixture(NamedTuple):
    """Gaussians over the first numbers of a latent."""

    shares: np.ndarray  # [components]
    centres: np.ndarray  # [components, size]
    scales: np.ndarray  # Cholesky factors, [components, size, size]; or deviations that all share, [size]

    def sample(self, count: int, latent_size: int, spread: float, source: RandomSource) -> np.ndarray:
        """[count, latent_size], with zeros in the rest of the latent."""
        size = self.centres.shape[1]
        components = source.choice(self.shares, count)
        noise = spread * source.normal(count * size).reshape(count, size)
        if self.scales.ndim == 1:
            noise *= self.scales
        else:
            for component in np.unique(components):
                rows = components == component
                noise[rows] = noise[rows] @ self.scales[component].T
        return np.pad(self.centres[components] + noise, ((0, 0), (0, latent_size - size)))
