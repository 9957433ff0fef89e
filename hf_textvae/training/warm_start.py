"""What a fresh model can be given from the data before its first step."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.holdout import sample_rows
from ..data.tokens import Examples, TokenRows
from ..evaluation.counting import token_frequencies
from ..inference.scoring import batches
from ..modeling.losses import IGNORED

MOST_FEATURE_TEXTS = 4000
PROBE_TEXTS = 32


@torch.no_grad()
def start_from_frequencies(model: Any, texts: TokenRows) -> None:
    """Begin as a unigram model, which saves the first steps from learning that."""
    bias = model.get_output_embeddings().bias
    bias.copy_(torch.from_numpy(np.log(token_frequencies(texts, len(bias)))))


@torch.no_grad()
def start_from_principal_components(model: Any, examples: Examples, rate: float) -> None:
    """Begin with codes that keep as much of a pretrained encoder's geometry as their size allows."""
    sample = examples.select(sample_rows(len(examples), MOST_FEATURE_TEXTS))
    features = torch.cat(
        [
            batch.source["features"] if "features" in batch.source else model.text_features(*batch.source.values())
            for _, batch in batches(model, sample, "Encoding")
        ]
    )
    model.standardise.fit(features)
    features = model.standardise(features).cpu()
    size = model.config.latent_size
    variances, axes = (part.flip(-1)[..., :size] for part in torch.linalg.eigh(features.T @ features / len(features)))
    # Noise of one size in every dimension, found by bisection, so that the channels carry the rate between them.
    low, high = 1e-9, 1e3
    variances = variances.clamp(min=0)
    for _ in range(50):
        noise = (low * high) ** 0.5
        low, high = (noise, high) if 0.5 * torch.log1p(variances / noise).sum() > rate else (low, noise)
    weight, bias, used = model.to_posterior.weight.zero_(), model.to_posterior.bias.zero_(), len(variances)
    weight[:used].copy_((axes * (variances + noise).rsqrt()).T)
    bias[size : size + used].copy_((noise / (variances + noise)).log())


@torch.no_grad()
def expected_tokens(model: Any, texts: TokenRows) -> Tensor:
    """The probability that the model will give each token on average, [vocabulary]."""
    head = model.get_output_embeddings()
    counted = torch.from_numpy(token_frequencies(texts, len(head.weight))).to(head.weight)
    if getattr(model, "adapter", None) is None:
        return counted
    # A pretrained decoder expects many tokens that the data lacks.
    probe = Examples(texts.select(sample_rows(len(texts), PROBE_TEXTS)))
    total = torch.zeros_like(counted)
    for _, batch in batches(model, probe, "Probing"):
        for hidden in model.hidden_states(batch.input_ids)[batch.targets != IGNORED].split(64):
            total += head(hidden).softmax(1).sum(0)
    return (counted + total / total.sum()) / 2
