"""Figures for a VAE: its likelihood, and how much its latent is used."""

import math
from typing import Any

import numpy as np
import torch

from ..data.dataset import Examples
from ..data.holdout import sample_rows
from ..inference.decoding import decode_latents, generation_kwargs, room_to_rewrite
from ..inference.scoring import posteriors, sequence_losses
from ..modeling.posterior import Posterior
from ..modeling.summary import TrainingSummary
from ..modeling.vae import TextVAEModel
from .dataset import EvalDataset
from .jobs import augment, edit, likelihood, outliers, reconstruct, sample, search
from .language import LanguageModelEvaluator
from .likelihood import importance_weighted, is_lossless, likelihood_figures, with_error
from .output import EvalOutput
from .verdict import COLLAPSED_GAIN, LIKELIHOOD_SHARE

ACTIVE_VARIANCE = 0.01  # Burda et al. 2016
MAX_COMPARED = 2000  # the estimator of mutual information compares every pair
MIN_PER_LABEL = 5
LIKELIHOODS = ("nll", "elbo_nll", "nll_fitted_prior", "perplexity_per_word", "bits_per_byte")


class VAEEvaluator(LanguageModelEvaluator):
    model: TextVAEModel
    jobs = {
        "reconstruct": reconstruct.reconstruct,
        "edit": edit.edit,
        "likelihood": likelihood.likelihood,
        "sample": sample.sample,
        "search": search.search,
        "outliers": outliers.outliers,
        "augment": augment.augment,
    }
    instant_jobs = ("edit",)

    def main_job(self, figures: dict[str, Any], summary: TrainingSummary) -> str:
        """A latent that is asked to carry little of its text cannot give it back."""
        rate = summary.settings.get("rate", figures["kl"])
        is_low = rate <= LIKELIHOOD_SHARE * (summary.default_rate or 0) and figures["latent_gain"] >= COLLAPSED_GAIN
        return summary.main_job or ("likelihood" if is_low else "reconstruct")

    def offered_jobs(self, main: str | None) -> list[str]:
        is_idle = {"likelihood": main != "likelihood", "edit": not self.model.config.attributes}
        is_idle["outliers"] = not self.model.config.outlier_calibration
        return [name for name in self.jobs if not is_idle.get(name)]

    def methods(self, bleu: str) -> list[str]:
        bound = f"nll: importance-weighted upper bound, {self.config.samples} samples, prior N(0, I)"
        return [
            "nll: exact, with no code; kl: of the wording" if self.model.config.meaning_size else bound,
            f"reconstruction: greedy from the mean, {bleu}, cased",
        ]

    def measure(self, dataset: EvalDataset) -> EvalOutput:
        model, tokenizer, config = self.model, self.tokenizer, self.config
        examples, texts = dataset.examples, dataset.texts
        posterior = posteriors(model, examples)
        learnt = model.bottleneck.learnt(posterior)
        information, ceiling = mutual_information(posterior, config.seed)
        lossless = is_lossless(tokenizer, examples, texts)
        figures, accounts = self._likelihood(dataset, posterior, lossless)
        no_code = {}
        if model.config.no_code_share:
            accounts.append(sequence_losses(model, Examples(examples.texts)))
            no_code = likelihood_figures(accounts[-1], texts, lossless)
        figures |= {
            "nll_no_code": no_code.get("nll"),
            **{f"no_code_{name}": no_code.get(name) for name in ("perplexity_per_word", "bits_per_byte")},
            **with_error("kl", learnt.kl().numpy()),
            "kl_per_dimension": learnt.kl_per_dimension().mean(0).tolist(),
            "active_units": active_units(learnt),
            "mutual_information": information,
            "mutual_information_ceiling": ceiling,
            **with_error("latent_gain", latent_gain(model, examples, posterior, config.seed)),
            **linear_probe(posterior.mean.numpy(), dataset.labels),
        }

        rows = sample_rows(len(texts), config.reconstructions, config.seed)
        rows = rows[np.argsort(examples.texts.lengths[rows], kind="stable")]  # like lengths finish together
        options = generation_kwargs(max_new_tokens=room_to_rewrite(model, examples.texts.lengths[rows]))
        rewritten = decode_latents(model, tokenizer, posterior.mean[torch.from_numpy(rows)], options)
        pairs = [(texts[row], text) for row, text in zip(rows, rewritten, strict=True)]
        from .text_metrics import bleu  # slow to import

        figures |= {
            "reconstructed_texts": len(pairs),
            "reconstruction_bleu": bleu(rewritten, [[original] for original, _ in pairs]),
            "reconstruction_exact_match": float(np.mean([original == text for original, text in pairs])),
        }
        nats = min(accounts, key=np.sum, default=None)
        return self.with_samples(EvalOutput(figures, texts, dataset.labels, posterior.mean.numpy(), pairs, nats=nats))

    def _likelihood(
        self, dataset: EvalDataset, posterior: Posterior, lossless: bool
    ) -> tuple[dict[str, Any], list[np.ndarray]]:
        """Figures, and each text's nats under each prior.

        Null with a meaning: a bound must pay for all of it, and would be far above the decoder's own likelihood.
        """
        model, examples, config = self.model, dataset.examples, self.config
        if model.config.meaning_size:
            losses = sequence_losses(model, examples, posterior.sample(torch.Generator().manual_seed(config.seed)))
            unknown = {name + ending: None for name in LIKELIHOODS for ending in ("", "_stderr")}
            return unknown | with_error("reconstruction_loss", losses), []
        bounds = importance_weighted(model, examples, posterior, config.samples, config.seed)
        figures = {
            **likelihood_figures(bounds.nll, dataset.texts, lossless),
            **with_error("elbo_nll", bounds.elbo_nll),
            **with_error("nll_fitted_prior", bounds.nll_fitted_prior),
            **with_error("reconstruction_loss", bounds.reconstruction),
        }
        return figures, [bounds.nll, bounds.nll_fitted_prior]


def active_units(posterior: Posterior) -> int:
    """Dimensions whose mean varies between texts."""
    return int((posterior.mean.var(0) > ACTIVE_VARIANCE).sum())


def mutual_information(posterior: Posterior, seed: int = 0) -> tuple[float, float]:
    """Between text and latent in nats, and the most this estimator can report, the log of the number of texts."""
    generator = torch.Generator().manual_seed(seed)
    rows = torch.randperm(len(posterior.mean), generator=generator)[:MAX_COMPARED]
    mean, logvar = posterior.mean[rows].double(), posterior.logvar[rows].double()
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


def latent_gain(model: TextVAEModel, examples: Examples, posterior: Posterior, seed: int = 0) -> np.ndarray:
    """For each text, the rise in its loss when it is given another text's latent."""
    latents = posterior.sample(torch.Generator().manual_seed(seed))
    return sequence_losses(model, examples, latents[others(len(examples), seed)]) - sequence_losses(
        model, examples, latents
    )


def linear_probe(means: np.ndarray, labels: list[str | None]) -> dict[str, float | None]:
    """Five-fold accuracy of logistic regression on the means, beside that of always giving the commonest label."""
    names, classes, counts = np.unique([label or "" for label in labels], return_inverse=True, return_counts=True)
    usable = (counts >= MIN_PER_LABEL) & (names != "")
    if usable.sum() < 2:
        return {"probe_accuracy": None, "probe_majority": None}
    from sklearn.linear_model import LogisticRegression  # slow to import
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    rows, folds = usable[classes], StratifiedKFold(MIN_PER_LABEL, shuffle=True, random_state=0)
    accuracy = cross_val_score(LogisticRegression(max_iter=1000), means[rows], classes[rows], cv=folds).mean()
    return {"probe_accuracy": float(accuracy), "probe_majority": float(counts[usable].max() / rows.sum())}
