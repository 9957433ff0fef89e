"""What a fresh model can be given from the data before its first step."""

import numpy as np
import torch
from torch import Tensor

from ..data.dataset import Examples, TokenRows
from ..data.holdout import sample_rows
from ..evaluation.counting import token_frequencies
from ..inference.scoring import batches
from ..modeling.losses import IGNORED
from ..modeling.text_model import TextModel
from ..modeling.vae import TextVAEModel

MAX_FEATURE_TEXTS = 4000
PROBE_TEXTS = 32


@torch.no_grad()
def start_from_frequencies(model: TextModel, texts: TokenRows) -> None:
    frequencies = token_frequencies(texts, len(model.get_output_embeddings().weight))
    model.backend.start_as_unigram_model(torch.from_numpy(np.log(frequencies)))


@torch.no_grad()
def start_from_principal_components(model: TextVAEModel, examples: Examples, rate: float) -> None:
    """Begin with latents that keep as much of a pretrained encoder's geometry as their size allows."""
    sample = examples.select(sample_rows(len(examples), MAX_FEATURE_TEXTS))
    features = torch.cat(
        [
            batch.source["features"] if "features" in batch.source else model.text_features(*batch.source.values())
            for _, batch in batches(model, sample, "Encoding")
        ]
    )
    assert model.standardise is not None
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
def expected_tokens(model: TextModel, texts: TokenRows) -> Tensor:
    """The probability that the model will give each token on average, [vocabulary]."""
    head = model.get_output_embeddings()
    frequencies = torch.from_numpy(token_frequencies(texts, len(head.weight))).to(head.weight)

    def predictions() -> Tensor:
        total = torch.zeros_like(frequencies)
        for _, batch in batches(model, Examples(texts.select(sample_rows(len(texts), PROBE_TEXTS))), "Probing"):
            for hidden in model.hidden_states(batch.input_ids)[batch.targets != IGNORED].split(64):
                total += head(hidden).softmax(1).sum(0)
        return total / total.sum()

    return model.backend.expected_tokens(frequencies, predictions)
