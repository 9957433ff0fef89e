"""One word on whether a model works, with its evidence."""

import math
from dataclasses import dataclass
from typing import Any

from ..modeling.summary import TrainingSummary

COLLAPSED_GAIN = 1.0  # nats a text
LEARNT_SHARE = 0.75  # of the way from a unigram model's loss to a bigram model's
OVERFITTED_RATIO = 1.5  # held-out over training loss
# Of a unigram model's loss. A task that is nearly solved, such as translation, has a large ratio of two small losses.
WIDE_GAP = 0.25
OVERFITTED_RISE = 0.05  # of the held-out loss, above the run's best
SURELY_GOOD = 50  # examples
UNLIKE_RATIO = 1.5
LIKELIHOOD_SHARE = 0.3  # of the default rate; up to here a VAE is asked for likelihood, not reconstruction


@dataclass(frozen=True)
class Losses:
    """Nats per token on one set of texts."""

    loss: float  # with the KL of what the latent learns, if there is one
    best_nll: float  # the model's best account of the text: by either prior, or with no code
    fitted_nll: float | None = None
    reconstruction: float | None = None

    @classmethod
    def of(cls, figures: dict[str, Any]) -> Losses:
        def per_token(name: str) -> Any:
            return None if figures.get(name) is None else figures[name] * figures["texts"] / figures["tokens"]

        accounts = [per_token(name) for name in ("nll", "nll_fitted_prior", "nll_no_code")]
        reconstruction = per_token("reconstruction_loss")
        loss = accounts[0] if reconstruction is None else reconstruction + per_token("kl")
        return cls(loss, min((nll for nll in accounts if nll is not None), default=loss), accounts[1], reconstruction)


def judge(figures: dict[str, Any], run: TrainingSummary, own_unigram: float) -> dict[str, Any]:
    """Use of the latent or source is judged on the given texts. The rest is judged on the run's own held-out texts,
    where the model has their figures, so that data from another domain does not pass for a fault of training.
    """
    here = Losses.of(figures)
    held_out = Losses(**run.held_out_per_token) if run.held_out_per_token else here
    unigram = run.unigram_per_token or own_unigram
    bar = unigram - LEARNT_SHARE * (unigram - (run.bigram_per_token or unigram))
    training = run.training_per_token
    main = figures.get("jobs", {}).get(figures.get("main_job"), {})
    swapped = "source" if "source_gain" in figures else "latent"
    gain = figures.get(f"{swapped}_gain")

    counted = f"token counts alone cost {unigram:.2f}"
    counted += f" and pair counts {run.bigram_per_token:.2f}" if run.bigram_per_token else ""
    evidence = {"undertrained": f"Held-out text costs the model {held_out.best_nll:.2f} nats a token; {counted}."}
    faults = {"undertrained": held_out.best_nll > bar}
    if gain is not None:
        evidence["collapsed"] = (
            f"Swapping {swapped}s between texts costs {gain:.1f} nats a text; "
            f"under {COLLAPSED_GAIN:g} would be collapse."
        )
        # A decoder that has not begun to learn ignores its conditioning too, but that is not collapse.
        faults["collapsed"] = gain < COLLAPSED_GAIN and min(held_out.best_nll, training or held_out.best_nll) <= bar
    if training is not None:
        evidence["overfitted"] = (
            f"The loss is {held_out.loss:.2f} nats a token on held-out text and {training:.2f} on training text."
        )
        is_wide = held_out.loss > max(OVERFITTED_RATIO * training, training + WIDE_GAP * unigram)
        is_wide &= not (main.get("grade") == "good" and main["count"] >= SURELY_GOOD)  # the gap has then done no harm
        # A fresh model learns nothing by heart in one pass, so the gap is then chance, or a difference in the data.
        faults["overfitted"] = is_wide and ((run.epochs or math.inf) > 1 or run.init not in (None, run.decoder))
        if (run.rise_above_best or 0) > OVERFITTED_RISE:
            evidence["overfitted"] += f" The held-out loss had risen {run.rise_above_best:.0%} above its best."
            faults["overfitted"] = True
    else:
        evidence["overfitted"] = "The model carries no training loss, so overfitting cannot be judged."
    if held_out.fitted_nll is not None and held_out.reconstruction is not None:
        evidence["prior_mismatch"] = (
            f"A token costs {held_out.reconstruction:.2f} nats given its text's own code, and "
            f"{held_out.fitted_nll:.2f} through the fitted prior; over {unigram:.2f} would be a mismatch."
        )
        faults["prior_mismatch"] = held_out.fitted_nll > unigram and held_out.reconstruction < unigram / 2

    order = ("collapsed", "overfitted", "prior_mismatch", "undertrained")
    verdict = next((name for name in order if faults.get(name)), "healthy")
    lines = [evidence[name] for name in sorted(order, key=lambda name: name != verdict) if name in evidence]
    if verdict == "healthy" and main.get("grade") == "poor":
        verdict = "weak"
        lines.insert(0, f"It has no fault of training, but it is poor at its main job, {figures['main_job']}.")
    if verdict == "healthy" and main and main["grade"] is None:
        verdict = "unknown"
        lines.insert(0, f"It has no fault of training, but its main job, {figures['main_job']}, could not be graded.")
    if has_changed(run):
        lines.append("No run has measured these weights: they were changed after training, or its end was cut short.")
        verdict = "unknown" if verdict == "healthy" else verdict
    if here.best_nll > max(UNLIKE_RATIO * held_out.best_nll, held_out.best_nll + WIDE_GAP * unigram):
        lines.append(f"These texts are unlike the training data: they cost {here.best_nll:.2f} nats a token.")
    return {"verdict": verdict, "evidence": lines}


def has_changed(run: TrainingSummary) -> bool:
    """Since its run measured it."""
    return run != TrainingSummary() and not run.held_out_per_token
