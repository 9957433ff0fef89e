"""The decoder, conditioned on a noisy latent of its own text."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import PreTrainedModel, PreTrainedTokenizerFast

from ...data.dataset import Examples
from ...data.feature_cache import FeatureCache
from ...data.holdout import sample_rows
from ...data.labels import NO_LABEL
from ...evaluation.latent import VAEEvaluator, latent_gain
from ...evaluation.verdict import COLLAPSED_GAIN
from ...inference.decoding import decode_latents
from ...inference.features import sentence_features
from ...inference.latent.attributes import balanced_rows, check_labels
from ...inference.latent.outliers import MIN_CALIBRATION_TEXTS, fit_outlier_scale
from ...inference.scoring import posteriors, sequence_losses
from ...modeling.errors import InputError
from ...modeling.meaning import MIN_TEXTS_FOR_COMPONENTS, MeaningBottleneck
from ...modeling.posterior import Posterior
from ...modeling.pretrained import FROM_SCRATCH, ROLES, encoder_tokenizer, load_part
from ...modeling.processing import Processor, TextVAEProcessor
from ...modeling.provenance import Provenance
from ...modeling.vae import TextVAEModel
from ...progress import say
from .. import defaults, sentence_encoders
from ..attributes import MAX_LABELLED, TRIED, Labelled, editor_budget, fit_attribute
from ..checkpoint import TrainerState
from ..dataset import Split
from ..editor_init import NO_EDITOR, choose_editor
from ..model_init import StartingPoint, config_fields, from_parts
from ..warm_start import start_from_principal_components
from .base import FinishingStep
from .text import TextTask

MAX_MEANINGS = 30_000  # to fit their components and groups to
SAMPLED_TEXTS = 50_000  # enough to tell that they are not few
ATTRIBUTE_SECONDS = 8.0  # more, to fit an attribute and try it out
EDITOR_SHARES = {False: 0.5, True: 0.8}  # of the time, by whether it is pretrained


class VAETask(TextTask):
    model: TextVAEModel
    features = ("encoder", "latent")
    model_class = TextVAEModel
    evaluator = VAEEvaluator
    shapes = [defaults.Shape(*size) for size in defaults.VAE_SIZES]
    little_data_options = f"`decoder='{ROLES['decoder'][1]}'`"
    has_kl = True

    def starting_point(self) -> StartingPoint:
        """A frozen encoder gives the latent its meaning, and a native one learns the wording beside it."""
        args, train = self.args, self.dataset.train
        if self.dataset.run_format < 3:
            return super().starting_point()
        name = args.encoder or sentence_encoders.default_for(train.sample("text", sentence_encoders.SAMPLED_TEXTS))
        is_tuned, size = self.tuning_of("encoder") != "frozen", args.overrides.get("meaning_size")
        if is_tuned and size:
            raise InputError("A meaning comes from a frozen encoder. Leave out `meaning_size` or `encoder_tuning`.")
        if name == FROM_SCRATCH or is_tuned or size == 0:
            return from_parts(train, replace(args, encoder=name), self.new_processor)
        if not args.encoder:
            say(f"Meanings come from {name}. `encoder='{FROM_SCRATCH}'` trains a plain VAE, with no download.")
        self._sentence_encoder = load_part(name, "text encoder")
        start = from_parts(train, replace(args, encoder=FROM_SCRATCH), self.new_processor)
        return replace(start, sentence_encoder=name)

    @property
    def sentence_encoder(self) -> PreTrainedModel:
        return self._sentence_encoder if self.start.model is None else self.start.model.sentence_encoder

    def limit_data(self, flops: float, resumed: dict[str, Any] | None) -> None:
        train, self.all_labelled = self.dataset.train, self.dataset.labelled_splits()
        if train.table.label_column:
            asked = self.args.editor if self.dataset.run_format >= 3 else NO_EDITOR
            texts = train.where(np.array(train.labels()) != NO_LABEL).sample("text", SAMPLED_TEXTS)
            self.editor = choose_editor(asked, texts, bool(self.start.sentence_encoder), self.args.seconds)
            self.budget.later_share = EDITOR_SHARES[bool(self.editor.pretrained)] * self.editor.is_wanted
        if not self.start.sentence_encoder:
            return
        tokens = defaults.readable_tokens(
            self.sentence_encoder.config, flops / self.budget.processes, self.own_args.seconds
        )
        affordable = max(tokens / train.examples.texts.lengths.mean(), MIN_TEXTS_FOR_COMPONENTS)
        self.max_texts = (resumed or self.args.overrides).get("max_texts", int(min(affordable, len(train.rows))))
        if self.max_texts < len(train.rows):
            self.dataset.train = train.where(self._sampled_rows(train))
            say(
                f"It trains on {self.max_texts:,} of the {len(train.rows):,} texts, since the sentence encoder must "
                "read each. For more, give more `minutes`, or `max_texts`."
            )

    def _sampled_rows(self, train: Split) -> np.ndarray:
        """With more of any value that a random sample would leave too rare to learn."""
        rows = sample_rows(len(train.rows), self.max_texts, self.args.seed)
        if train.table.label_column is None:
            return rows
        labels = np.array(train.labels())
        balanced = balanced_rows(labels, self.max_texts // 4)
        too_rare = list(Counter(labels[balanced]) - Counter(labels[rows]))
        return np.union1d(rows, balanced[np.isin(labels[balanced], too_rare)])

    def preferred(self) -> dict[str, Any]:
        if not self.start.sentence_encoder:
            return {}
        given, width = self.args.overrides | self.start.fixed, self.sentence_encoder.config.hidden_size
        if given.get("meaning_size", 0) > width:
            raise InputError(f"`meaning_size` is {given['meaning_size']}, and the encoder gives only {width} numbers.")
        rate = float(round(defaults.WORDING_RATE_FACTOR * defaults.default_rate(self.size.compressed_nats)))
        return defaults.for_meaning(self.size.texts, width, given) | {"max_texts": self.max_texts, "rate": rate}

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
        fields, state = config_fields(self.hparams, self.features), dict[str, torch.Tensor]()
        if name := self.start.sentence_encoder:
            tokenizers = (self.tokenizer.backend_tokenizer, encoder_tokenizer(name).backend_tokenizer)
            more, state = MeaningBottleneck.parts(self._sentence_encoder, *tokenizers)
            fields |= more
        model = TextVAEModel.from_encoder_decoder_pretrained(encoder, decoder, **fields)
        model.load_state_dict(state, strict=False, assign=True)
        return model

    def check_data(self, is_resumed: bool) -> None:
        if (name := self.dataset.train.table.label_column) is None:
            if given := [option for option in ("editor", "editor_steps") if getattr(self.args, option)]:
                raise InputError(f"`{given[0]}` has no use without a `label_column`. Leave it out, or name one.")
            if self.args.main_job == "edit":
                raise InputError("Editing needs a `label_column`. Name one, or give another `main_job`.")
            return
        self.budget.reserve(ATTRIBUTE_SECONDS)
        labels = self._labels()
        if not is_resumed:
            check_labels(name, labels, "different texts that fit the model")
        if unlabelled := (labels == NO_LABEL).sum():
            say(f"{unlabelled:,} texts have no label under {name!r}. Only the attribute leaves them out.")

    def _labels(self) -> np.ndarray:
        return np.array([label for split in self.dataset.labelled_splits() for label in split.labels()])

    def store_features(self) -> None:
        if not self.start.sentence_encoder:
            return super().store_features()
        cache = FeatureCache(self.args.cache_dir, self.model, self.start.processor)
        for split in (self.dataset.train, self.dataset.held_out):
            texts = split.values("text")
            split.examples.sources = sentence_features(self.model, texts, len(split.rows), cache, self.budget.allow_for)

    def warm_start(self) -> None:
        super().warm_start()
        if self.start.sentence_encoder:
            sources = self.dataset.train.examples.sources
            assert sources is not None
            self.model.meaning_space.fit(sources.inputs(sample_rows(len(sources), MAX_MEANINGS))["features"])
        if self.start.encoder:
            start_from_principal_components(self.model, self.dataset.train.examples, self.hparams.rate)

    def projections(self) -> list[nn.Module]:
        return [self.model.to_posterior] if self.start.encoder else []

    def mean_losses(self, examples: Examples) -> tuple[float, float]:
        posterior = posteriors(self.model, examples)
        latents = posterior.sample(torch.Generator().manual_seed(0))
        return float(sequence_losses(self.model, examples, latents).mean()), self._rate(posterior)

    def held_out_kl(self) -> float:
        return self._rate(posteriors(self.model, self.monitored.examples))

    def _rate(self, posterior: Posterior) -> float:
        return float(self.model.bottleneck.learnt(posterior).kl().mean())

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
        train = self.dataset.train
        if self.start.sentence_encoder:  # its groups are small, and each needs its texts
            train = train.where(sample_rows(len(train.rows), MAX_MEANINGS))
        else:
            train = train.about(tokens)
        generator = torch.Generator().manual_seed(self.args.seed)
        self.model.bottleneck.fit_prior(posteriors(self.model, train.examples), generator)

    def _fit_outlier_scale(self, tokens: float) -> None:
        split = self.dataset.held_out.about(tokens)
        if len(split.rows) >= MIN_CALIBRATION_TEXTS:
            fit_outlier_scale(self.model, self.start.processor, list(split.values("text")))

    def _fit_attribute(self, name: str, tokens: float) -> None:
        left = None if self.budget.seconds is None else self.budget.seconds - self.budget.spent
        finishing = self.budget.finishing_seconds
        seconds = left and left - min(max(finishing - ATTRIBUTE_SECONDS, finishing / 2), left / 2)
        step_size = min(self.hparams.batch_tokens / defaults.FOR_NATIVE_EDITOR.batch_tokens, 1)
        steps = self.args.editor_steps or (None if seconds else math.ceil(step_size * (self.summary.steps or 1)))
        args, budget = editor_budget(seconds, steps, self.args.seed, self.budget.device)
        max_tried = max(round(TRIED / self.slowdown**2), 4)
        data = self._labelled(tokens)
        report = fit_attribute(self.model, self.start.processor, name, data, self.editor, args, budget, max_tried)
        self.attributes[name], fitted = report, Provenance.of(self.model.config)
        self.provenance.add_data(fitted.personal_data, fitted.data_was_counted)
        self.summary.settings |= {option: report[option] for option in ("editor", "editor_steps") if report[option]}

    def _labelled(self, tokens: float) -> Labelled:
        """About that many tokens get latents. The other texts follow, with any that the VAE did not train on."""
        labels = self._labels()
        rows = balanced_rows(labels, int(tokens / self.dataset.train.examples.texts.lengths.mean()))
        encoded, others, start = list[Split](), list[Split](), 0
        for split, whole in zip(self.dataset.labelled_splits(), self.all_labelled, strict=True):
            encoded.append(split.where(np.isin(start + np.arange(len(split.rows)), rows)))
            is_other = ~np.isin(whole.rows, encoded[-1].rows) & np.isin(whole.labels(), np.unique(labels[rows]))
            others.append(whole.where(np.flatnonzero(is_other)[sample_rows(int(is_other.sum()), MAX_LABELLED)]))
            start += len(split.rows)
        return Labelled(
            [text for split in encoded + others for text in split.values("text")],
            np.array([label for split in encoded + others for label in split.labels()]),
            np.arange(len(rows)),
            torch.cat([posteriors(self.model, split.examples).mean for split in encoded]),
        )
