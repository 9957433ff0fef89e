"""A fresh autoencoder for some rows, with the PCA that it is shown beside."""

import numpy as np
import torch

from ..modeling.autoencoder import ArrayAutoencoder, AutoencoderConfig
from ..modeling.errors import InputError

MAX_NUMBERS = 2**16  # in a row
WIDEST = 512


def autoencoder_config(
    train: np.ndarray, kind: str, latent_size: int | None, binary: bool, noise: float | None
) -> AutoencoderConfig:
    numbers = train[0].size
    if not 2 <= numbers <= MAX_NUMBERS:
        raise InputError(f"A row has {numbers:,} numbers, and a dense autoencoder takes 2 to {MAX_NUMBERS:,}.")
    latent_size = min(30, numbers // 2) if latent_size is None else latent_size
    if latent_size > numbers and not binary:
        raise InputError(f"A code of {latent_size} numbers is longer than a row of {numbers}. Lower `latent_size`.")
    if binary and kind == "variational":
        raise InputError("A variational code cannot be binary. Leave out `binary`, or choose another `kind`.")
    if noise is not None and kind != "denoising":
        raise InputError("`noise` needs `kind='denoising'`.")
    width = max(int(np.clip(8 * numbers, 64, WIDEST)), 2 * latent_size)
    return AutoencoderConfig(
        shape=list(train.shape[1:]),
        hidden_sizes=[] if kind == "plain" else [width, max(width // 2, latent_size)],
        latent_size=latent_size,
        bottleneck="binary" if binary else {"plain": "logistic", "variational": "gaussian"}.get(kind, "linear"),
        bounded=bool(train.min() >= 0 and train.max() <= 1),
        input_noise=(noise or round(_deviation(train), 6)) if kind == "denoising" else 0.0,
    )


def _deviation(train: np.ndarray) -> float:
    """Of a typical number about its own mean."""
    if not (deviation := float(np.sqrt(train.var(0, dtype=np.float64).mean()))):
        raise InputError("All rows are the same, so there is nothing to encode.")
    return deviation


@torch.no_grad()
def start_autoencoder(config: AutoencoderConfig, train: np.ndarray) -> ArrayAutoencoder:
    model, flat = ArrayAutoencoder(config), train.reshape(len(train), -1)
    model.scale.fill_(_deviation(train))
    model.centre.copy_(torch.from_numpy(flat.mean(0, dtype=np.float64)))
    from sklearn.decomposition import PCA  # slow to import

    # Centred first, or a large offset would drown the covariances in rounding.
    pca = PCA(min(config.latent_size, *flat.shape), copy=False, random_state=0).fit(flat - model.centre.numpy())
    model.pca_axes[: pca.n_components_] = torch.from_numpy(pca.components_.copy())
    if config.bounded:  # it starts by answering the mean
        [*model.blocks[1].parameters()][-1].copy_(model.centre.logit(1e-3))
    return model
