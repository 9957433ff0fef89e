"""Negative log-likelihood of texts, and its units."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedTokenizerFast

from ..data.dataset import Examples
from ..data.words import split_words
from ..inference.scoring import sequence_losses
from ..modeling.posterior import Posterior, standard_log_prob
from ..modeling.prior import MixturePrior
from ..modeling.tokenization import BROKEN_CHARACTER
from ..modeling.vae import TextVAEModel
from ..progress import Progress


@dataclass
class Bounds:
    """Nats for each text. In expectation each of the three NLLs lies above the true one."""

    reconstruction: np.ndarray
    elbo_nll: np.ndarray
    nll: np.ndarray  # importance-weighted, under N(0, I)
    nll_fitted_prior: np.ndarray


@torch.no_grad()
def importance_weighted(
    model: TextVAEModel, examples: Examples, posterior: Posterior, samples: int, seed: int = 0
) -> Bounds:
    """One sample at a time, with running sums, so memory does not grow with `samples`."""
    assert isinstance(model.prior, MixturePrior)
    generator = torch.Generator().manual_seed(seed)
    reconstruction = np.zeros(len(examples))
    standard, fitted = np.full((2, len(examples)), -np.inf)
    with Progress("Estimating the likelihood", samples) as progress:
        for _ in range(samples):
            latents = posterior.sample(generator)
            losses = sequence_losses(model, examples, latents)
            reconstruction += losses / samples
            log_weight = -losses - posterior.log_prob(latents).numpy()
            standard = np.logaddexp(standard, log_weight + standard_log_prob(latents).numpy())
            fitted = np.logaddexp(fitted, log_weight + model.prior.log_prob(latents).numpy())
            progress.advance(1)
    elbo_nll = reconstruction + posterior.kl().numpy()
    return Bounds(reconstruction, elbo_nll, math.log(samples) - standard, math.log(samples) - fitted)


def with_error(name: str, values: np.ndarray) -> dict[str, float]:
    """The mean over texts, and its standard error."""
    return {name: float(values.mean()), f"{name}_stderr": float(values.std(ddof=1) / math.sqrt(len(values)))}


def _ratio(nats: np.ndarray, units: np.ndarray) -> tuple[float, float]:
    """Total nats over total units, and its standard error by the delta method."""
    ratio = nats.sum() / units.sum()
    return float(ratio), float((nats - ratio * units).std(ddof=1) / math.sqrt(len(nats)) / units.mean())


def per_word_and_byte(nll: np.ndarray, texts: list[str], lossless: bool) -> dict[str, float | None]:
    """The end of a text counts as a word. Bytes are UTF-8, with nothing added.

    A tokenizer that maps words to <unk> has not paid for their spelling, so it has no bits per byte.
    """
    per_word, word_error = _ratio(nll, np.array([len(split_words(text)) + 1 for text in texts]))
    bits, bits_error = _ratio(nll / math.log(2), np.array([len(text.encode()) for text in texts]))
    perplexity = math.exp(per_word) if per_word < 700 else None  # it would overflow
    return {
        "perplexity_per_word": perplexity,
        "perplexity_per_word_stderr": perplexity and perplexity * word_error,
        "bits_per_byte": bits if lossless else None,
        "bits_per_byte_stderr": bits_error if lossless else None,
    }


def is_lossless(tokenizer: PreTrainedTokenizerFast, examples: Examples, texts: list[str]) -> bool:
    """Whether the tokens spell out the texts, apart from spacing."""
    rows = examples.texts
    tokens = [
        rows.flat[start : start + length].tolist() for start, length in zip(rows.starts, rows.lengths, strict=True)
    ]
    spelt = tokenizer.backend_tokenizer.decode_batch(tokens)
    return all(_spelling(ours) == _spelling(theirs) for ours, theirs in zip(spelt, texts, strict=True))


def _spelling(text: str) -> list[str]:
    return text.replace(BROKEN_CHARACTER, "").split()


def likelihood_figures(nll: np.ndarray, texts: list[str], lossless: bool) -> dict[str, Any]:
    return with_error("nll", nll) | per_word_and_byte(nll, texts, lossless)
