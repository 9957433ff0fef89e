"""How much a VAE's latent is used."""

import math
from typing import Any

import numpy as np
import torch

from ..data.tokens import Examples
from ..inference.scoring import text_losses
from ..modeling.posterior import Posterior

ACTIVE_VARIANCE = 0.01  # Burda et al. 2016
MOST_CODES = 2000  # the estimator of mutual information compares every pair
FEWEST_PER_LABEL = 5


def active_units(codes: Posterior) -> int:
    """Dimensions whose mean varies between texts."""
    return int((codes.mean.var(0) > ACTIVE_VARIANCE).sum())


def mutual_information(codes: Posterior, seed: int = 0) -> tuple[float, float]:
    """Between text and code in nats, and the most this estimator can report, the log of the number of texts."""
    generator = torch.Generator().manual_seed(seed)
    rows = torch.randperm(len(codes.mean), generator=generator)[:MOST_CODES]
    mean, logvar = codes.mean[rows].double(), codes.logvar[rows].double()
    latents, precision = Posterior(mean, logvar).sample(generator), (-logvar).exp()
    # log q(latent i | text j), less a constant that cancels
    densities = -0.5 * (
        latents.square() @ precision.T
        - 2 * latents @ (mean * precision).T
        + (mean.square() * precision + logvar).sum(1)
    )
    ceiling = math.log(len(rows))
    return float((densities.diagonal() - densities.logsumexp(1)).mean()) + ceiling, ceiling


def others(count: int, seed: int = 0) -> np.ndarray:
    """A random permutation in which nothing keeps its place."""
    order = np.random.default_rng(seed).permutation(count)
    return np.roll(order, 1)[np.argsort(order)]


def latent_gain(model: Any, examples: Examples, codes: Posterior, seed: int = 0) -> np.ndarray:
    """For each text, the rise in its loss when it is given another text's latent."""
    latents = codes.sample(torch.Generator().manual_seed(seed))
    return text_losses(model, examples, latents[others(len(examples), seed)]) - text_losses(model, examples, latents)


def linear_probe(means: np.ndarray, labels: list[str | None]) -> dict[str, float | None]:
    """Five-fold accuracy of logistic regression on the codes, beside that of always giving the commonest label."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    names, classes, counts = np.unique([label or "" for label in labels], return_inverse=True, return_counts=True)
    usable = (counts >= FEWEST_PER_LABEL) & (names != "")
    if usable.sum() < 2:
        return {"probe_accuracy": None, "probe_majority": None}
    rows, folds = usable[classes], StratifiedKFold(FEWEST_PER_LABEL, shuffle=True, random_state=0)
    accuracy = cross_val_score(LogisticRegression(max_iter=1000), means[rows], classes[rows], cv=folds).mean()
    return {"probe_accuracy": float(accuracy), "probe_majority": float(counts[usable].max() / rows.sum())}
