"""An autoencoder's errors, each beside that of PCA with as many numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..modeling.autoencoder import ArrayAutoencoder
from .likelihood import with_error

ROWS_AT_ONCE = 2048


@torch.no_grad()
def apply(model: ArrayAutoencoder, function: Callable[[Tensor], Tensor], rows: np.ndarray) -> np.ndarray:
    chunks = torch.from_numpy(rows).split(ROWS_AT_ONCE)
    return torch.cat([function(chunk.to(model.device)).cpu() for chunk in chunks]).numpy()


def reconstructions(model: ArrayAutoencoder, values: np.ndarray) -> dict[str, np.ndarray]:
    """By the prefix of their figures' keys."""
    return {
        "": apply(model, lambda rows: model.decode(model.encode(rows)), values),
        "pca_": apply(model, lambda rows: model.pca_decode(model.pca_encode(rows)), values),
    }


def with_noise(model: ArrayAutoencoder, values: np.ndarray) -> np.ndarray:
    """As in training, but the same on every call."""
    return values + np.float32(model.config.input_noise) * np.random.default_rng(0).standard_normal(
        values.shape, np.float32
    )


def measure_arrays(model: ArrayAutoencoder, values: np.ndarray) -> dict[str, Any]:
    figures: dict[str, Any] = {"task": "arrays", "rows": len(values), "latent_size": model.config.latent_size}

    def add(name: str, found: np.ndarray) -> None:
        figures.update(with_error(name, np.square(found - values).reshape(len(values), -1).sum(1)))

    for prefix, found in reconstructions(model, values).items():
        add(f"{prefix}squared_error", found)
    if model.config.input_noise:
        add("noisy_squared_error", noisy := with_noise(model, values))
        for prefix, found in reconstructions(model, noisy).items():
            add(f"{prefix}denoised_squared_error", found)
    if model.config.bottleneck == "gaussian":
        figures |= with_error("kl", apply(model, lambda rows: model.posterior(rows).kl(), values))
    if model.config.bottleneck == "binary":
        figures["distinct_codes"] = len(np.unique(apply(model, model.encode, values), axis=0))
    return _comparison(figures) | figures


def _comparison(figures: dict[str, Any]) -> dict[str, Any]:
    name = "denoised_squared_error" if "noisy_squared_error" in figures else "squared_error"
    ours, pca = figures[name], figures[f"pca_{name}"]
    kind = "On noisy input its" if name != "squared_error" else "Its"
    unfair = ", which keeps real numbers, not bits" if "distinct_codes" in figures else ""
    gap = f"{1 - ours / pca:.0%} below" if ours < pca else "no lower than"
    return {"beats_pca": ours < pca, "comparison": f"{kind} error is {gap} that of PCA{unfair}."}
