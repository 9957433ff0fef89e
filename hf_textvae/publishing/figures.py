"""Figures in words, for the terminal, the card and the report."""

from typing import Any

# key: (label, unit, digits)
SHOWN = {
    "bleu": ("BLEU", "", 1),
    "chrf": ("chrF", "", 1),
    "rouge_l": ("ROUGE-L", "", 1),
    "cider": ("CIDEr", "", 1),
    "source_gain": ("Source gain", "nats a text", 1),
    "reconstruction_bleu": ("Reconstruction BLEU", "", 1),
    "reconstruction_exact_match": ("Reconstructed exactly", "%", 1),
    "reconstruction_loss": ("Reconstruction loss", "nats a text", 2),
    "kl": ("KL", "nats a text", 2),
    "latent_gain": ("Latent gain", "nats a text", 1),
    "active_units": ("Active units", "", 0),
    "mutual_information": ("Mutual information", "nats", 2),
    "elbo_nll": ("Negative ELBO", "nats a text", 2),
    "nll": ("NLL", "nats a text", 2),
    "nll_fitted_prior": ("NLL, fitted prior", "nats a text", 2),
    "nll_no_code": ("NLL, no code", "nats a text", 2),
    "perplexity_per_word": ("Perplexity per word", "", 1),
    "bits_per_byte": ("Bits per byte", "", 3),
    "distinct_samples": ("Distinct samples", "%", 1),
    "copied_samples": ("Samples that copy a training text", "%", 1),
    "probe_accuracy": ("Linear probe accuracy", "%", 1),
    "search_errors": ("Misses owed to search", "", 0),
    "model_errors": ("Misses owed to the model", "", 0),
}
BOUNDS = ("nll", "nll_fitted_prior", "perplexity_per_word", "bits_per_byte")  # for a VAE


def figure_rows(figures: dict[str, Any]) -> list[tuple[str, str]]:
    """A label and a value with its standard error, for each figure that is known."""
    rows = []
    for key, (label, unit, digits) in SHOWN.items():
        if (value := figures.get(key)) is None:
            continue
        error = figures.get(f"{key}_stderr")
        text = (
            f"{value:.{digits}%}"
            if unit == "%"
            else f"{value:.{digits}f}" + (f" ± {error:.{digits}f}" if error else "") + f" {unit}"
        )
        if key == "mutual_information":
            text += f" (the estimator stops at {figures['mutual_information_ceiling']:.2f})"
        if key == "probe_accuracy":
            text += f" (commonest label {figures['probe_majority']:.1%})"
        rows.append((label + (" (upper bound)" if key in BOUNDS and figures["task"] == "vae" else ""), text.strip()))
    counted = f"{figures['texts']:,}" + (
        f", and {figures['too_long']:,} too long for the model" if figures["too_long"] else ""
    )
    return [*rows, ("Texts", counted)]
