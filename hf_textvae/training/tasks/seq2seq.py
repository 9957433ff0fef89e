"""A pretrained encoder-decoder, tuned on text pairs."""

import math
import os
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import GenerationConfig, PreTrainedConfig

from hf_textvae_options import Hyperparameters

from ...data.batching import plan_epoch
from ...data.dataset import Examples, TokenRows
from ...modeling.configuration import PretrainedSeq2SeqConfig
from ...modeling.errors import InputError
from ...modeling.pretrained import SEQ2SEQ_FAMILIES, seq2seq_tokenizers
from ...modeling.processing import TwoTokenizerCaptionerProcessor
from ...modeling.seq2seq import PretrainedSeq2SeqModel
from .. import defaults, seq2seq_init
from ..checkpoint import TrainerState
from ..dataset import Split
from ..losses import Loss
from ..model_init import StartingPoint, from_earlier_run, public_name, vocabulary_options
from ..optimizers import build_relative_optimizer
from ..peft import Tuning
from .captioner import CaptionTask

FINISHING_EXAMPLES = 120  # as long as training on so many takes is kept for the finishing steps
MAX_FINISHING_SECONDS = 60.0
SCORING_COST, SEARCH_COST = 1.0, 1.6  # in evaluation, beside training on the same pair
OWN_TYPE = PretrainedSeq2SeqConfig.model_type
OWN_OPTIONS = {"batch_tokens", "max_epochs", "keep", "max_length", "label_smoothing", "negatives"}
OWN_OPTIONS |= {"decoder_tuning", "tuning_learning_rate", "lora_rank", "frozen_layers", "instruction"}


class Seq2SeqTask(CaptionTask):
    """What `--task caption` becomes for such a model."""

    model: PretrainedSeq2SeqModel
    name: str  # of the model that it starts from
    model_class = PretrainedSeq2SeqModel

    @classmethod
    def in_place_of(cls, task: CaptionTask) -> CaptionTask | None:
        """If `init` names such a model, or if one is the default. Any option for another kind of model opts out."""
        args, dataset = task.args, task.dataset
        if args.init:
            name = args.init if _model_type(args.init) in (*SEQ2SEQ_FAMILIES, OWN_TYPE) else None
        else:
            is_free = not (args.encoder or args.decoder or args.overrides.keys() - OWN_OPTIONS)
            is_free &= not dataset.train.table.has_images and dataset.run_format >= 3
            name = seq2seq_init.default_for(dataset.train) if is_free else None
        if name is None:
            return None
        own = cls(args, task.budget)
        own.dataset, own.name = dataset, name
        return own

    def find_start(self) -> StartingPoint:
        args, train, name = self.args, self.dataset.train, self.name
        if train.table.has_images:
            raise InputError(f"{name} reads text, and this data does not. Leave out `init`.")
        for part in ("encoder", "decoder"):
            if getattr(args, part):
                raise InputError(f"`{part}` is fixed by the model given as `init`. Leave it out.")
        if _model_type(name) == OWN_TYPE:
            start = from_earlier_run(train, args, name, self.model_class)
            if "instruction" in args.overrides:
                raise InputError("`instruction` is fixed by the model given as `init`. Leave it out.")
            assert isinstance(start.model, PretrainedSeq2SeqModel)
            self._stock = start.model
            return start
        self._stock = model = PretrainedSeq2SeqModel.from_seq2seq_pretrained(name)
        processor = TwoTokenizerCaptionerProcessor(*seq2seq_tokenizers(name, model.config.decoder))
        seq2seq_init.check_coverage(name, train, processor)
        vocabulary = vocabulary_options(args) | {"vocab_size": len(processor.tokenizer)}
        if instruction := args.overrides.get("instruction"):
            seq2seq_init.set_instruction(processor.encoder_tokenizer, instruction)
        return StartingPoint(None, name, False, processor, vocabulary, {"decoder": model.config.decoder})

    def tuning_of(self, part: str) -> str:
        return str(self.args.overrides.get(f"{part}_tuning", "whole"))

    def _unused_options(self) -> dict[str, str]:
        others = {item.name for item in fields(Hyperparameters)} - OWN_OPTIONS
        unused = {name: reason for name, reason in super()._unused_options().items() if name == "lora_rank"}
        return unused | dict.fromkeys(others, "with a pretrained encoder-decoder")

    def data_size(self) -> defaults.DataSize:
        examples = self.dataset.train.examples
        assert examples.sources is not None
        tokens, read = int(examples.texts.lengths.sum()), int(examples.sources.lengths.sum())
        encoder = _matrix_weights(self._stock.get_encoder())
        flops = 6 * (_matrix_weights(self._stock) - encoder + encoder * read / tokens)
        return defaults.DataSize(len(examples), tokens, 0, 0.0, flops)

    def choose_hyperparameters(self, flops: float) -> Hyperparameters:
        if self.tuning_of("decoder") == "frozen":
            raise InputError("A frozen encoder-decoder would learn nothing. Give `decoder_tuning` another value.")
        chosen = super().choose_hyperparameters(flops)
        own = defaults.for_seq2seq(self.plan.epochs, len(self._stock.encoder_blocks()))
        return replace(chosen, **own | self.args.overrides)

    def preferred(self) -> dict[str, Any]:
        return {"batch_tokens": defaults.SEQ2SEQ_BATCH}

    def plan_steps(self) -> None:
        """Checks are dear, and there is nothing to choose between until it has met a text twice."""
        super().plan_steps()
        plan = defaults.plan_run(self.args, self.size, self.flops, self.shapes[:1], asdict(self.hparams))
        self.max_evaluations = min(math.ceil(2 * plan.epochs), self.max_evaluations)
        self.groups_per_step, self.has_dropout = 1, plan.epochs >= defaults.DROPOUT_FROM

        # Its search and its figures must not rest on a handful of sources, however long those are.
        seconds_each = self.size.pretrained_flops * self.size.tokens / self.size.texts / self.flops
        self.budget.reserve(min(FINISHING_EXAMPLES * seconds_each, MAX_FINISHING_SECONDS))
        groups = self.dataset.held_out.groups
        texts_a_source = len(groups) / len(np.unique(groups))  # a search is for each source, and scoring for each text
        self.tuning_share = 0.09 * texts_a_source  # a source may be searched once for each run that is blocked
        self.evaluated_share = 0.7 / (SCORING_COST + SEARCH_COST / texts_a_source)

    def optimizers(self) -> list[torch.optim.Optimizer]:
        is_adapted = self.hparams.decoder_tuning == "lora"
        return super().optimizers() if is_adapted else build_relative_optimizer(self.model, self.hparams)

    def new_model(self) -> PretrainedSeq2SeqModel:
        return self._stock

    def choose_trained_weights(self) -> Tuning:
        """The tables of tokens and positions stay as they are: they are large, and few of their rows are met."""
        frozen = [*self.model.encoder_blocks()[: self.hparams.frozen_layers], self.model.get_output_embeddings()]
        frozen += [module for module in self.model.modules() if isinstance(module, nn.Embedding)]
        frozen += [getattr(self.model.get_encoder(), "layernorm_embedding", nn.Identity())]
        return Tuning(self.model, self.hparams, frozen)

    def generation_config(self) -> GenerationConfig:
        config = super().generation_config()
        earlier = self.model if self.start.model else self.model.decoder
        config.bad_words_ids = earlier.generation_config.bad_words_ids  # Marian's padding
        return config

    def batches(self, epoch: int) -> list[list[np.ndarray]]:
        """Grouped by the length of the sources, whose padding costs the more."""
        examples = self.dataset.train.examples
        assert isinstance(examples.sources, TokenRows)
        tokens = round(self.hparams.batch_tokens * examples.sources.lengths.sum() / examples.texts.lengths.sum())
        return plan_epoch(
            Examples(examples.sources, examples.texts), tokens, self.groups_per_step, self.args.seed, epoch
        )

    def loss(self, rows: np.ndarray, progress: float, kl_weight: float) -> Loss:
        self.model.train(self.has_dropout)
        return super().loss(rows, progress, kl_weight)

    def collapse_warning(self, few: Split, state: TrainerState) -> None:
        """It reads its source from the start."""

    def end_training(self, state: TrainerState) -> None:
        super().end_training(state)
        self.summary.init = public_name(self.name, "MODEL")
        self.summary.fixed_by_init = ["decoder"]


def _matrix_weights(stack: nn.Module) -> int:
    return sum(layer.weight.numel() for layer in stack.modules() if isinstance(layer, nn.Linear))


def _model_type(name: str) -> str | None:
    """None if there is none, which loading the model will explain."""
    try:
        return PreTrainedConfig.get_config_dict(os.path.expanduser(name))[0].get("model_type")
    except OSError, ValueError:
        return None
