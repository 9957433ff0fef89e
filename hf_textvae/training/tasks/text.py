"""What the tasks that train a decoder share."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn
from transformers import GenerationConfig, PreTrainedTokenizerFast

from hf_textvae_options import Hyperparameters, Setup, TrainingArguments

from ...data.batching import plan_epoch
from ...data.dataset import Examples, TokenRows
from ...data.feature_cache import FeatureCache
from ...data.holdout import within_tokens
from ...evaluation.evaluator import Evaluator
from ...evaluation.expectation import expectation
from ...inference.decoding import generation_kwargs
from ...inference.devices import describe_device, seeded
from ...inference.features import prepare_texts
from ...inference.scoring import sequence_losses
from ...modeling.composite import EncoderDecoderBase
from ...modeling.errors import InputError
from ...modeling.processing import Processor, tokenizer_of
from ...modeling.summary import RunFacts, TrainingSummary
from ...modeling.text_model import TextModel
from ...progress import say
from ...publishing.saving import write_model
from .. import defaults
from ..arguments import unused_options
from ..checkpoint import TrainerState
from ..dataset import Split, read_dataset
from ..kl_schedule import SETTLED
from ..losses import Loss, text_loss
from ..model_init import (
    StartingPoint,
    apply_hyperparameters,
    config_fields,
    from_earlier_run,
    from_parts,
    sampling_config,
)
from ..negatives import SAMPLED_UNTIL, Negatives
from ..optimizers import ADAM_BETAS, build_optimizers
from ..peft import Tuning, require_peft
from ..spelling import SpellingAdam, shared_pieces
from ..temperature import fit_temperature
from ..warm_start import expected_tokens, start_from_frequencies
from .base import FinishingStep, GradientTask
from .closing_evaluation import ClosingEvaluation

GROUPS_PER_STEP = 3
EVAL_TOKENS = (2_000, 16_000)
MIN_EVAL_TOKENS = 1_200  # however slow the model
EVAL_TOKENS_PER_SECOND = 35  # of the budget, which holds all evaluations to a few hundredths of it
GAIN_TEXTS = 100
LITTLE_DATA = 5000  # texts
SLOW_MODEL_SECONDS = 30.0  # more, to judge and write a model with a pretrained part
WRITING_SECONDS = 2.0
UNHURRIED_TOKENS = 250_000  # for a run counted in steps, whose result must not depend on the clock


class TextTask(GradientTask):
    model: TextModel
    hparams: Hyperparameters
    model_class: ClassVar[type[TextModel]]  # that it can continue
    evaluator: ClassVar[type[Evaluator]]
    shapes: ClassVar[list[defaults.Shape]]
    little_data_options: ClassVar[str]  # to suggest
    evaluated_share = 0.08  # of the time that is left

    # Before training

    def read_data(self, data: Any, validation: Any, run_format: int) -> str:
        self.dataset = read_dataset(data, validation, self.args, self.reads_sources, run_format)
        return self.dataset.digest

    def prepare(self, resumed: dict[str, Any] | None) -> None:
        args, dataset = self.args, self.dataset
        require_peft(args)
        self.start = start = self.find_start()
        dataset.hold_out_unseen(start.trained_on)
        dataset.tokenize(start.processor, start.vocabulary["max_length"])
        self.flops = flops = defaults.nominal_flops(self.budget.device, self.budget.processes)
        self.limit_data(flops, resumed)
        self.size = self.data_size()
        self.hparams = (
            Hyperparameters(**defaults.NO_MEANING | resumed) if resumed else self.choose_hyperparameters(flops)
        )
        for name, reason in self._unused_options().items():
            if name in args.overrides:
                raise InputError(f"`{name}` has no use {reason}. Leave it out.")

        with seeded(args.seed):
            self.model = start.model or self.new_model()
            self.start_digest = start.digest(self.model, dataset.run_format)
            self.tuning = self.choose_trained_weights()
        self.provenance = start.provenance(dataset.personal_data)
        dataset.drop_long_texts(
            self.model.max_length, self.model.max_source_length, "choose a model with more positions"
        )
        self.trained_on = start.trained_on | dataset.training_hashes()
        self.check_data(is_resumed=bool(resumed))
        train = dataset.train
        say(expectation(train.table, train.rows, len(np.unique(train.groups)), "latent" in self.features))
        apply_hyperparameters(self.model, self.hparams, self.features)
        self.model.generation_config = self.generation_config()
        self.model.to(self.budget.device).eval()
        self.store_features()
        if start.model is None:
            self.warm_start()
        self.plan_steps()

    @property
    def tokenizer(self) -> PreTrainedTokenizerFast:
        return tokenizer_of(self.start.processor)

    @property
    def own_args(self) -> TrainingArguments:
        """Less the time that is kept for another model."""
        seconds, share = self.args.seconds, self.budget.later_share
        return replace(self.args, minutes=(1 - share) * seconds / 60) if seconds and share else self.args

    def find_start(self) -> StartingPoint:
        args, train = self.args, self.dataset.train
        if args.init:
            return from_earlier_run(train, args, args.init, self.model_class)
        start = self.starting_point()
        if not (args.encoder or args.decoder or start.has_images) and len(train.rows) < LITTLE_DATA:
            say(
                f"{len(train.rows):,} texts are few to learn a language from. In English, the same run "
                f"with {self.little_data_options} should do better. It downloads up to 400 MB."
            )
        return start

    def starting_point(self) -> StartingPoint:
        return from_parts(self.dataset.train, self.args, self.new_processor)

    def limit_data(self, flops: float, resumed: dict[str, Any] | None) -> None:
        """For a task whose preparation could take all of its budget."""

    def new_processor(
        self, tokenizer: PreTrainedTokenizerFast, encoder_tokenizer: PreTrainedTokenizerFast | None
    ) -> Processor:
        return tokenizer

    def tuning_of(self, part: str) -> str:
        return str(self.args.overrides.get(f"{part}_tuning", "frozen"))

    def positions_per_token(self) -> dict[str, float]:
        """That the encoder and the decoder run over, for each token that is written."""
        return {"encoder": 1.0, "decoder": 1.0}

    def encoded_tokens(self) -> int:
        """That a native encoder reads in an epoch."""
        return 0

    def data_size(self) -> defaults.DataSize:
        texts, positions = self.dataset.train.examples.texts, self.positions_per_token()
        flops = sum(
            defaults.pretrained_flops(config, self.tuning_of(part), part == "encoder") * positions[part]
            for part, config in self.start.configs.items()
        )
        encoded = 0 if self.start.encoder else self.encoded_tokens()
        return defaults.DataSize(len(texts), int(texts.lengths.sum()), encoded, self.dataset.compressed_nats(), flops)

    def choose_hyperparameters(self, flops: float) -> Hyperparameters:
        start, shapes, is_pretrained = self.start, self.shapes, bool(self.start.decoder)
        given: dict[str, Any] = {"max_epochs": defaults.max_epochs(is_pretrained)}
        given |= (
            {"decoder_tuning": self.tuning_of("decoder")}
            | start.vocabulary
            | self.preferred()
            | self.args.overrides
            | start.fixed
        )
        if is_pretrained:
            shapes = [shapes[defaults.SIZE_BESIDE_PRETRAINED_DECODER]]
        self.plan = plan = defaults.plan_run(self.own_args, self.size, flops, shapes, given)
        values = defaults.for_any_text(plan, self.size, given, bool(start.encoder)) | self.regularisation(plan, given)
        return Hyperparameters(**values | defaults.for_pretrained_parts(plan, self.size, is_pretrained) | given)

    def preferred(self) -> dict[str, Any]:
        """Defaults that the others depend on."""
        return {}

    def regularisation(self, plan: defaults.Plan, given: dict[str, Any]) -> dict[str, Any]:
        return defaults.for_likelihood(plan, given)

    def _unused_options(self) -> dict[str, str]:
        start = self.start
        parts = (start.encoder, start.decoder, start.has_images, start.sentence_encoder)
        return unused_options(Setup(self.hparams, self.features, *map(bool, parts)))

    def options_in_effect(self) -> dict[str, Any]:
        unused = self._unused_options()
        return {
            name: value
            for name, value in asdict(self.hparams).items()
            if name not in unused and self.options[name].needs in (None, *self.features)
        }

    @abstractmethod
    def new_model(self) -> TextModel: ...

    def choose_trained_weights(self) -> Tuning:
        return Tuning(self.model, self.hparams)

    def part_config(self, part: str) -> str | dict[str, Any]:
        """The name of a pretrained encoder or decoder, or else the fields of a native one's config."""
        native = config_fields(self.hparams, self.features, part) | {"vocab_size": len(self.tokenizer)}
        return getattr(self.start, part) or native

    def check_data(self, is_resumed: bool) -> None:
        """Refuse now what a finishing step would fail on."""

    def generation_config(self) -> GenerationConfig:
        return sampling_config(self.model, self.tokenizer, self.dataset.train.examples.texts)

    def store_features(self) -> None:
        """Run a frozen encoder once over all the data."""
        if self.model.config.encoder_is_frozen:
            assert isinstance(self.model, EncoderDecoderBase)
            cache = FeatureCache(self.args.cache_dir, self.model, self.start.processor)
            for examples in (self.dataset.train.examples, self.dataset.held_out.examples):
                assert isinstance(examples.sources, TokenRows)
                examples.sources = prepare_texts(self.model, examples.sources, cache, self.budget.allow_for)

    def warm_start(self) -> None:
        start_from_frequencies(self.model, self.dataset.train.examples.texts)

    def plan_steps(self) -> None:
        self.slowdown = max(self.size.pretrained_flops / defaults.NATIVE_FLOPS, 1.0)  # for the pretrained parts
        self.groups_per_step = GROUPS_PER_STEP
        if self.slowdown > 1:  # a large decoder's multiplies are slow on few rows
            self.groups_per_step -= 1
            self.max_evaluations //= 2
            self.budget.reserve(SLOW_MODEL_SECONDS)
        tokens = np.clip(EVAL_TOKENS_PER_SECOND * (self.args.seconds or math.inf), *EVAL_TOKENS) / self.slowdown
        self.monitored = self.dataset.held_out.about(max(tokens, MIN_EVAL_TOKENS), whole_groups=True)
        self.held_out_tokens = float(self.monitored.examples.texts.lengths.mean())
        self._has_warned = False
        self.negatives, count, is_contrastive = None, self.hparams.negatives, self.hparams.negatives_loss == "nce"
        if count and (is_contrastive or count < len(self.tokenizer)):
            self.negatives = Negatives.of(
                expected_tokens(self.model, self.dataset.train.examples.texts), count, is_contrastive
            )

    def describe(self) -> str:
        weights = sum(weight.numel() for weight in self.model.parameters() if weight.requires_grad)
        rate = f", rate {self.hparams.rate:g} nats a text" * ("rate" in self.options_in_effect())
        shape = f"width {self.model.get_decoder().config.hidden_size}, {len(self.tokenizer):,} tokens{rate}"
        train, held_out = len(self.dataset.train.rows), len(self.dataset.held_out.rows)
        return f"{weights / 1e6:.1f}M weights ({shape}) on {train:,} texts, with {held_out:,} held out"

    # Training

    def projections(self) -> list[nn.Module]:
        return []

    def optimizers(self) -> list[torch.optim.Optimizer]:
        optimizers = build_optimizers(self.model, self.hparams, self.projections())
        if lr := self.hparams.spelling_learning_rate:
            table = self.model.get_output_embeddings().weight
            tokens = self.tokenizer.convert_ids_to_tokens(list(range(len(table))))
            pieces = shared_pieces([token or "" for token in tokens])  # a resized table may have rows to spare
            optimizers.append(SpellingAdam(table, pieces, lr, ADAM_BETAS))
        return optimizers

    def batches(self, epoch: int) -> list[list[np.ndarray]]:
        return plan_epoch(
            self.dataset.train.examples, self.hparams.batch_tokens, self.groups_per_step, self.args.seed, epoch
        )

    def count_tokens(self, rows: np.ndarray) -> int:
        return int(self.dataset.train.examples.texts.lengths[rows].sum())

    def loss(self, rows: np.ndarray, progress: float, kl_weight: float) -> Loss:
        batch = self.dataset.train.examples.batch(rows, self.model.device)
        negatives = self.negatives if progress < SAMPLED_UNTIL else None
        return text_loss(self.model, batch, kl_weight, self.hparams.label_smoothing, negatives)

    def held_out_losses(self) -> tuple[float, float]:
        return self.mean_losses(self.monitored.examples)

    def mean_losses(self, examples: Examples) -> tuple[float, float]:
        return float(sequence_losses(self.model, examples).mean()), 0.0

    def review(self, state: TrainerState) -> None:
        if state.progress >= SETTLED and not self._has_warned:
            count = max(GAIN_TEXTS / self.slowdown, 20)
            few = self.monitored.where(within_tokens(np.ones(len(self.monitored.rows)), count, self.monitored.groups))
            if warning := self.collapse_warning(few, state):
                self._has_warned = True
                say(f"Warning: the model may be collapsing. {warning}")
        one = self.monitored.where(np.array([state.checks % len(self.monitored.rows)]))
        self.notes = self.show(one, int(min(self.model.backend.max_new_tokens, 40)), state.checks)

    def collapse_warning(self, few: Split, state: TrainerState) -> str | None:
        return None

    def show(self, one: Split, max_new_tokens: int, seed: int) -> tuple[str, ...]:
        """What the model makes of a held-out example."""
        options = generation_kwargs(max_new_tokens=min(2 * int(one.examples.texts.lengths[0]), max_new_tokens))
        return f" text: {next(one.values('text'))[:200]}", f"model: {self.write(one.examples, options)}"

    def write(self, one: Examples, options: dict[str, Any]) -> str:
        raise NotImplementedError

    # After training

    def end_training(self, state: TrainerState) -> None:
        args, start, best = self.args, self.start, state.best
        assert best is not None
        self.tuning.finish()
        self.model.forget_fitted_parts()  # those of a model that was continued
        self.history = state.history
        self.tokens_per_second = state.tokens / state.training_seconds / self.budget.processes
        device = describe_device(self.budget.device)
        self.summary = TrainingSummary(
            **asdict(run_facts(args)) | start.public_names(args.init, start.has_images or "latent" in self.features),
            steps=state.step,
            kept_step=best.step,
            rise_above_best=best.loss / min([entry.loss for entry in state.history if entry.comparable] or [best.loss])
            - 1,
            counted_in_steps=self.budget.seconds is None,
            epochs=round(state.tokens / int(self.dataset.train.examples.texts.lengths.sum()), 2),
            device=device if self.budget.processes == 1 else f"{self.budget.processes} x {device}",
            training_texts=len(self.dataset.train.rows),
            fixed_by_init=[*start.fixed, "encoder", "decoder"] if start.fixed else [],
            seed=args.seed,
            card_note=args.card_note,
            default_rate=defaults.default_rate(self.size.compressed_nats),
        )
        self.summary.settings = {name: value for name, value in self.options_in_effect().items() if value != math.inf}
        self._record()

    def _record(self) -> None:
        self.summary.minutes, self.summary.cpu_minutes = (
            round(self.budget.spent / 60, 1),
            round(self.budget.cpu_spent / 60, 1),
        )
        self.summary.store(self.model.config)
        self.model.config.provenance = asdict(self.provenance)  # with no digest yet, so the weights may still change

    def allowance(self) -> float:
        """The tokens that training would get through in the time that is left. Each step takes a share of them."""
        budget = self.budget
        if budget.seconds is None:
            return UNHURRIED_TOKENS / min(self.slowdown, 20)
        seconds = min(budget.seconds - budget.spent, budget.finishing_seconds) - WRITING_SECONDS * budget.busyness
        return self.tokens_per_second * max(seconds, 1.0)

    @property
    def deadline(self) -> float:
        """For work that can be left undone."""
        return self.budget.deadline - WRITING_SECONDS * self.budget.busyness

    def finishing_steps(self) -> Iterator[FinishingStep]:
        if self.hparams.calibrate:
            yield "calibrating the decoder", self._fit_temperature
        yield from self.fitting_steps()
        yield from ClosingEvaluation(self).steps()

    def fitting_steps(self) -> Iterable[FinishingStep]:
        """Of what the model needs besides its weights."""
        return ()

    def _fit_temperature(self) -> None:
        fit_temperature(self.model, self.dataset.held_out.about(0.05 * self.allowance()).examples)

    def save(self, folder: Path) -> None:
        self._record()
        write_model(self.model, self.start.processor, self.trained_on, folder)
        self.dataset.save_origin(folder)
        self._record()


def run_facts(args: TrainingArguments) -> RunFacts:
    reading = args.reading
    return RunFacts(
        task=args.task,
        columns=reading.named_columns,
        no_header=reading.no_header,
        redact=reading.redact,
        split_sentences=reading.split_sentences or None,
        main_job=args.main_job,
        license=args.license,
        language=args.language,
    )
