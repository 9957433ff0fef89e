"""Figures in words, for the terminal, the card and the report."""

from typing import Any, NamedTuple

# key: (label, unit, digits)
SHOWN = {
    "bleu": ("BLEU", "", 1),
    "chrf": ("chrF", "", 1),
    "rouge_l": ("ROUGE-L", "", 1),
    "cider": ("CIDEr", "", 1),
    "confidence": ("Mean confidence", "%", 1),
    "rouge_l_most_confident": ("ROUGE-L, more confident half", "", 1),
    "rouge_l_least_confident": ("ROUGE-L, less confident half", "", 1),
    "unfamiliar_sources": ("Unfamiliar sources", "%", 1),
    "repeating_outputs": ("Outputs that repeat a pair of words", "%", 1),
    "repeating_references": ("References that do", "%", 1),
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
    "flipped": ("Label flipped", "%", 1),
    "rewrite_bleu": ("BLEU against human rewrites", "", 1),
    "search_errors": ("Misses owed to search", "", 0),
    "model_errors": ("Misses owed to the model", "", 0),
}
LANGUAGE_MODELS = {"no_code": "no code", "ngram": "{ngram_order}-gram model"}
# key of a figure: the baselines shown under it, by the prefix of their keys
BASELINES = {
    "perplexity_per_word": LANGUAGE_MODELS,
    "bits_per_byte": LANGUAGE_MODELS,
    "probe_accuracy": {"lsa": "LSA", "word2vec": "averaged word2vec"},
    "flipped": {"copy": "with no edit"},
    "rewrite_bleu": {"copy": "with no edit"},
}
BOUNDS = ("nll", "nll_fitted_prior", "perplexity_per_word", "bits_per_byte")  # for a VAE
# key: label
ARRAY_ERRORS = {
    "squared_error": "Squared error",
    "pca_squared_error": "Squared error, PCA",
    "noisy_squared_error": "Squared error of the noisy input",
    "denoised_squared_error": "Squared error after denoising",
    "pca_denoised_squared_error": "Squared error after denoising, PCA",
    "kl": "KL, nats",
}
ARRAY_COUNTS = {"latent_size": "Numbers in a code", "distinct_codes": "Different codes", "rows": "Rows"}


class JobRow(NamedTuple):
    job: str
    grade: str
    summary: str
    score: str  # with its baseline's


def job_rows(figures: dict[str, Any]) -> list[JobRow]:
    """The main job first. Figures that an earlier version saved have none."""
    rows = []
    for name, job in figures.get("jobs", {}).items():
        score = "" if job["score"] is None else _score(job["measure"], job["score"])
        if job["baseline_score"] is not None:
            score += f"; {job['baseline']} {_score(job['measure'], job['baseline_score'], named=False)}"
        notes = [f"{job['count']:,} tried" + ", too few to grade" * job["too_few"]] * bool(job["count"])
        notes += ["at the end of training"] * job["from_run"]
        score += f" ({', '.join(notes)})" * bool(notes)
        rows.append(
            JobRow(name + " (main)" * (name == figures["main_job"]), job["grade"] or "-", job["summary"], score)
        )
    return rows


def _score(measure: str, value: float, named: bool = True) -> str:
    if measure.startswith("%"):
        return f"{value:.0f}{measure if named else '%'}"
    return f"{measure} " * named + (f"{value:,.1f}" if value < 1e6 else f"{value:.1e}")


def _in_words(figures: dict[str, Any], key: str, unit: str, digits: int) -> str:
    value, error = figures[key], figures.get(f"{key}_stderr")
    if unit == "%":
        return f"{value:.{digits}%}"
    return f"{value:.{digits}f}" + (f" ± {error:.{digits}f}" if error else "") + f" {unit}"


def figure_rows(figures: dict[str, Any]) -> list[tuple[str, str]]:
    """A label and a value with its standard error, for each figure that is known."""
    rows = []
    for key, (label, unit, digits) in SHOWN.items():
        if figures.get(key) is not None:
            text = _in_words(figures, key, unit, digits)
            if key == "mutual_information":
                text += f" (the estimator stops at {figures['mutual_information_ceiling']:.2f})"
            if key == "probe_accuracy":
                text += f" (commonest label {figures['probe_majority']:.1%})"
            rows.append((label + (" (upper bound)" if key in BOUNDS and "elbo_nll" in figures else ""), text.strip()))
        rows += [
            (f"{label}, {name.format_map(figures)}", _in_words(figures, f"{prefix}_{key}", unit, digits).strip())
            for prefix, name in BASELINES.get(key, {}).items()
            if figures.get(f"{prefix}_{key}") is not None
        ]
    return [*rows, ("Texts", _texts_counted(figures))]


def _texts_counted(figures: dict[str, Any]) -> str:
    notes = [f"{figures['texts']:,}"]
    if count := figures.get("trained_on"):
        left_out = figures["trained_on_left_out"]
        notes.append(f"and {count:,} left out as trained on" if left_out else f"of which {count:,} were trained on")
    if figures["too_long"]:
        notes.append(f"and {figures['too_long']:,} too long for the model")
    unknown = (
        "" if figures.get("training_texts_known", True) else "; whether the model was trained on them is not known"
    )
    return ", ".join(notes) + unknown


def array_rows(figures: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        *(
            (label, f"{figures[key]:.4g} ± {figures[f'{key}_stderr']:.2g}")
            for key, label in ARRAY_ERRORS.items()
            if key in figures
        ),
        *((label, f"{figures[key]:,}") for key, label in ARRAY_COUNTS.items() if key in figures),
    ]
