"""Figures for the models that write from nothing: the VAE and the language model."""

from typing import Any

import numpy as np
import torch

from ..data.holdout import sample_rows
from ..data.tokens import Examples
from ..data.words import split_words
from ..inference.decoding import decode_latents, generator_for, room_to_rewrite, sample_texts, search_options
from ..inference.scoring import posteriors, text_losses
from ..inference.training_texts import TrainingHashes
from ..modeling.tokenization import BROKEN_CHARACTER
from .findings import Effort, Findings
from .latent_use import active_units, latent_gain, linear_probe, mutual_information
from .likelihood import importance_weighted, per_word_and_byte, with_error
from .text_metrics import bleu


def is_lossless(tokenizer: Any, examples: Examples, texts: list[str]) -> bool:
    """Whether the tokens spell out the texts, apart from spacing."""
    rows = examples.texts
    tokens = [
        rows.flat[start : start + length].tolist() for start, length in zip(rows.starts, rows.lengths, strict=True)
    ]
    spelt = tokenizer.backend_tokenizer.decode_batch(tokens)
    return all(_spelling(ours) == _spelling(theirs) for ours, theirs in zip(spelt, texts, strict=True))


def _spelling(text: str) -> list[str]:
    return text.replace(BROKEN_CHARACTER, "").split()


def _exact_likelihood(model: Any, examples: Examples, texts: list[str], lossless: bool) -> dict[str, Any]:
    nll = text_losses(model, examples)
    return with_error("nll", nll) | per_word_and_byte(nll, texts, lossless)


def measure_lm(model: Any, tokenizer: Any, examples: Examples, texts: list[str]) -> Findings:
    return Findings(_exact_likelihood(model, examples, texts, is_lossless(tokenizer, examples, texts)), texts)


def measure_vae(
    model: Any, tokenizer: Any, examples: Examples, texts: list[str], labels: list[str | None], effort: Effort
) -> Findings:
    codes = posteriors(model, examples)
    bounds = importance_weighted(model, examples, codes, effort.samples, effort.seed)
    information, ceiling = mutual_information(codes, effort.seed)
    lossless = is_lossless(tokenizer, examples, texts)
    no_code = _exact_likelihood(model, examples, texts, lossless) if model.config.no_code_share else {}
    figures: dict[str, Any] = {
        **with_error("nll", bounds.nll),
        **with_error("elbo_nll", bounds.elbo_nll),
        **with_error("nll_fitted_prior", bounds.nll_fitted_prior),
        "nll_no_code": no_code.get("nll"),
        **{f"no_code_{name}": no_code.get(name) for name in ("perplexity_per_word", "bits_per_byte")},
        **per_word_and_byte(bounds.nll, texts, lossless),
        **with_error("reconstruction_loss", bounds.reconstruction),
        **with_error("kl", codes.kl().numpy()),
        "kl_per_dimension": codes.kl_per_dimension().mean(0).tolist(),
        "active_units": active_units(codes),
        "mutual_information": information,
        "mutual_information_ceiling": ceiling,
        **with_error("latent_gain", latent_gain(model, examples, codes, effort.seed)),
        **(
            linear_probe(codes.mean.numpy(), labels)
            if any(labels)
            else {"probe_accuracy": None, "probe_majority": None}
        ),
    }

    rows = sample_rows(len(texts), effort.reconstructions, effort.seed)
    rows = rows[np.argsort(examples.texts.lengths[rows], kind="stable")]  # like lengths finish together
    options = search_options(max_new_tokens=room_to_rewrite(model, examples.texts.lengths[rows]))
    rewritten = decode_latents(model, tokenizer, codes.mean[torch.from_numpy(rows)], options)
    pairs = [(texts[row], text) for row, text in zip(rows, rewritten, strict=True)]
    figures |= {
        "reconstructed_texts": len(pairs),
        "reconstruction_bleu": bleu(rewritten, [[original] for original, _ in pairs]),
        "reconstruction_exact_match": float(np.mean([original == text for original, text in pairs])),
    }
    return Findings(figures, texts, labels, codes.mean.numpy(), pairs)


def measure_samples(
    model: Any, tokenizer: Any, effort: Effort, trained_on: TrainingHashes
) -> tuple[dict[str, Any], list[str]]:
    """Draw texts as `sample` does by default. A copy matches a training text but for case, spacing and punctuation."""
    samples = sample_texts(model, tokenizer, effort.drawn_texts, {"generator": generator_for(effort.seed)})
    pairs = [pair for words in map(split_words, samples) for pair in zip(words, words[1:], strict=False)]
    copied = float(trained_on.contain(samples).mean()) if trained_on.are_complete else None
    figures = {
        "drawn_texts": len(samples),
        "distinct_samples": len(set(samples)) / len(samples),
        "distinct_bigrams": len(set(pairs)) / len(pairs) if pairs else None,
        "copied_samples": copied,
    }
    return figures, samples
