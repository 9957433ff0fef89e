"""The decoder, conditioned on a noisy latent of its own text."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import PreTrainedTokenizerFast

from ...data.dataset import Examples
from ...data.labels import NO_LABEL
from ...evaluation.latent import VAEEvaluator, latent_gain
from ...evaluation.verdict import COLLAPSED_GAIN
from ...inference.decoding import decode_latents
from ...inference.latent.attributes import balanced_rows, check_labels
from ...inference.latent.editing import fit_attribute
from ...inference.latent.outliers import MIN_CALIBRATION_TEXTS, fit_outlier_scale
from ...inference.scoring import posteriors, sequence_losses
from ...modeling.pretrained import ROLES
from ...modeling.processing import Processor, TextVAEProcessor
from ...modeling.vae import TextVAEModel
from ...progress import say
from .. import defaults
from ..checkpoint import TrainerState
from ..dataset import Split
from ..model_init import config_fields
from ..warm_start import start_from_principal_components
from .base import FinishingStep
from .text import TextTask

ATTRIBUTE_SECONDS = 8.0  # more, to fit an attribute and try it out


class VAETask(TextTask):
    model: TextVAEModel
    features = ("encoder", "latent")
    model_class = TextVAEModel
    evaluator = VAEEvaluator
    shapes = [defaults.Shape(*size) for size in defaults.VAE_SIZES]
    little_data_options = f"`encoder='{ROLES['text encoder'][1]}'` `decoder='{ROLES['decoder'][1]}'`"
    has_kl = True

    def new_processor(
        self, tokenizer: PreTrainedTokenizerFast, encoder_tokenizer: PreTrainedTokenizerFast | None
    ) -> Processor:
        return tokenizer if encoder_tokenizer is None else TextVAEProcessor(tokenizer, encoder_tokenizer)

    def encoded_tokens(self) -> int:
        return int(self.dataset.train.examples.texts.lengths.sum())

    def regularisation(self, plan: defaults.Plan, given: dict[str, Any]) -> dict[str, Any]:
        rules = defaults.for_likelihood if defaults.is_low_rate(self.size, given) else defaults.for_reconstruction
        return rules(plan, given)

    def new_model(self) -> TextVAEModel:
        encoder, decoder = self.part_config("encoder"), self.part_config("decoder")
        return TextVAEModel.from_encoder_decoder_pretrained(
            encoder, decoder, **config_fields(self.hparams, self.features)
        )

    def check_data(self, is_resumed: bool) -> None:
        if (name := self.dataset.train.table.label_column) is None:
            return
        self.budget.reserve(ATTRIBUTE_SECONDS)
        labels = self._labels()
        if not is_resumed:
            check_labels(name, labels, "different texts that fit the model")
        if unlabelled := (labels == NO_LABEL).sum():
            say(f"{unlabelled:,} texts have no label under {name!r}. Only the attribute leaves them out.")

    def _labels(self) -> np.ndarray:
        return np.array([label for split in self.dataset.labelled_splits() for label in split.labels()])

    def warm_start(self) -> None:
        super().warm_start()
        if self.start.encoder:
            start_from_principal_components(self.model, self.dataset.train.examples, self.hparams.rate)

    def projections(self) -> list[nn.Module]:
        return [self.model.to_posterior] if self.start.encoder else []

    def mean_losses(self, examples: Examples) -> tuple[float, float]:
        posterior = posteriors(self.model, examples)
        latents = posterior.sample(torch.Generator().manual_seed(0))
        return float(sequence_losses(self.model, examples, latents).mean()), float(posterior.kl().mean())

    def held_out_kl(self) -> float:
        return float(posteriors(self.model, self.monitored.examples).kl().mean())

    def collapse_warning(self, few: Split, state: TrainerState) -> str | None:
        gain = latent_gain(self.model, few.examples, posteriors(self.model, few.examples)).mean()
        advice = f"KL is {state.history[-1].kl:.1f}; try `rate={defaults.default_rate(self.size.compressed_nats):g}`"
        return (
            f"Swapping latents between texts costs only {gain:.1f} nats; {advice}." if gain < COLLAPSED_GAIN else None
        )

    def write(self, one: Examples, options: dict[str, Any]) -> str:
        return decode_latents(self.model, self.tokenizer, posteriors(self.model, one).mean, options)[0]

    def end_training(self, state: TrainerState) -> None:
        super().end_training(state)
        assert state.best and state.best.kl_weight is not None
        self.model.config.kl_weight = state.best.kl_weight  # for a stock `Trainer` to go on with

    def fitting_steps(self) -> Iterator[FinishingStep]:
        tokens = self.allowance()
        # The slow part may be only the decoder, which encoding does not run.
        encoded = tokens * (1 if self.start.encoder and self.hparams.encoder_tuning != "frozen" else self.slowdown)
        yield "fitting the prior", partial(self._fit_prior, 0.6 * encoded)
        yield "setting the scale for outliers", partial(self._fit_outlier_scale, 0.3 * tokens)
        if name := self.dataset.train.table.label_column:
            yield f"fitting the attribute {name!r}", partial(self._fit_attribute, name, 0.8 * encoded)

    def _fit_prior(self, tokens: float) -> None:
        posterior = posteriors(self.model, self.dataset.train.about(tokens).examples)
        self.model.prior.fit(posterior, torch.Generator().manual_seed(self.args.seed))

    def _fit_outlier_scale(self, tokens: float) -> None:
        split = self.dataset.held_out.about(tokens)
        if len(split.rows) >= MIN_CALIBRATION_TEXTS:
            fit_outlier_scale(self.model, split.examples, list(split.values("text")))

    def _fit_attribute(self, name: str, tokens: float) -> None:
        labels = self._labels()
        rows = balanced_rows(labels, int(tokens / self.dataset.train.examples.texts.lengths.mean()))
        texts, means, start = list[str](), [], 0
        for split in self.dataset.labelled_splits():
            chosen = split.where(np.isin(start + np.arange(len(split.rows)), rows))
            texts += chosen.values("text")
            means.append(posteriors(self.model, chosen.examples).mean)
            start += len(split.rows)
        held_out, max_edits = min(200, len(rows) // 500 + 10), max(round(200 / self.slowdown**2), 4)
        fit_attribute(
            self.model, self.start.processor, name, texts, torch.cat(means), labels[rows], held_out, max_edits
        )
