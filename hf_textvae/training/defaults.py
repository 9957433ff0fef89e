"""Every default that follows from the data and the budget. A task picks the ones that suit it.

Speed is a nominal figure for the device, not a measured one, so that a command always makes the same model.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedConfig

from hf_textvae_options import Hyperparameters, TrainingArguments

from ..evaluation.verdict import LIKELIHOOD_SHARE
from ..modeling.configuration import DEFAULT_WINDOWS
from ..modeling.meaning import MIN_TEXTS_FOR_COMPONENTS

FLOPS_PER_THREAD = 36e9  # sustained in training, as counted by `Shape.flops_per_token`
FLOPS_PER_GPU = 2e12
NATIVE_FLOPS = 5e6  # to train on a token, in a usual model of ours
TOKENS_PER_PARAMETER = 4.0  # a shape is affordable if the budget trains it on this many
PARAMETERS_PER_DATA_TOKEN = 6.0  # beyond this a model only memorises sooner
PRETRAINED_BATCH = 512  # tokens; a CPU gets through few of them, and steps count for more
RATE_SHARE = 0.5  # of a text's compressed size
MAX_RATE = 40.0
WORDING_RATE_FACTOR = 1.25  # beside a meaning, since only some of the texts then teach reconstruction
SPELLING_LR_MULTIPLIER = 1.5  # times the learning rate of the table itself
# By the pressure to memorise. The first three pass near the settings of the recipes for PTB, Multi30k and Flickr8k.
DROPOUT = {4: 0.0, 7: 0.05, 16: 0.14, 26: 0.22, 80: 0.3}
WEIGHT_DECAY = {4: 0.1, 7: 0.15}
WEIGHT_DECAY_TO_CAPTION = WEIGHT_DECAY | {16: 0.15, 26: 0.2}
DROPOUT_TO_RECONSTRUCT = {20: 0.0, 40: 0.1, 80: 0.2}
OVERCONFIDENT = 10
WORDING_SIZE = 48
MEANING_SIZE = 192
TEXTS_A_GROUP = 12
MAX_GROUPS = 1024
NO_MEANING: dict[str, Any] = {"meaning_size": 0, "max_texts": 10**12}
READING_SHARE = 1 / 3  # of the budget
READING_SPEED = 2.5  # times that of training, since an encoder's matrices are larger than ours
# From the recipe for headlines. A frozen decoder did no better with such steps.
TO_ADAPT_TO_TEXT_PAIRS = {
    "batch_tokens": 200,
    "learning_rate": 0.003,
    "muon_learning_rate": 0.005,
    "tuning_learning_rate": 2e-4,
    "lora_rank": 16,
    "label_smoothing": 0.0,
}


@dataclass(frozen=True)
class DataSize:
    texts: int
    tokens: int
    source_tokens: int  # that an encoder in training reads
    compressed_nats: float  # in an average text
    pretrained_flops: float = 0.0  # for each token


@dataclass(frozen=True)
class Shape:
    width: int
    encoder_layers: int
    decoder_layers: int
    decoder_cost: float = 1.0  # of a block, which cross-attention adds to

    @property
    def block_parameters(self) -> int:
        return 10 * self.width**2 * (self.encoder_layers + self.decoder_layers)

    def flops_per_token(self, data: DataSize) -> float:
        layers = self.decoder_layers * self.decoder_cost + self.encoder_layers * data.source_tokens / data.tokens
        return 6 * (10 * self.width**2 * layers + 1000 * self.width) + data.pretrained_flops


VAE_SIZES = [(64, 1, 2), (96, 1, 2), (128, 1, 2), (160, 1, 3), (192, 2, 3), (256, 2, 4), (384, 3, 6)]
LM_SIZES = [(64, 0, 2), (96, 0, 2), (128, 0, 3), (192, 0, 3), (256, 0, 4), (384, 0, 6)]
CAPTION_SIZES = [(64, 2, 2), (96, 2, 2), (128, 2, 2), (160, 3, 2), (192, 3, 3), (256, 4, 4), (384, 4, 6)]
CROSS_ATTENTION_COST = 1.4
SIZE_BESIDE_PRETRAINED_DECODER = 2  # a place in those lists
# An editor writes only its blanks, so its decoder runs on few positions.
EDITOR_SHAPES = [Shape(*size, 0.7) for size in [(64, 2, 2), (96, 2, 2), (128, 2, 2), (192, 3, 2), (256, 4, 3)]]
SHORT_RUN = 3  # passes over the data
DROPOUT_FROM = 5  # passes; with fewer it only costs time
SEQ2SEQ_RATE = 2.5e-4
SEQ2SEQ_BATCH = 128  # tokens written
EDITOR_TUNING_RATE = 5e-4


@dataclass(frozen=True)
class EditorSteps:
    batch_tokens: int
    groups_per_step: int
    max_epochs: float


FOR_NATIVE_EDITOR = EditorSteps(2400, 3, 40.0)
FOR_PRETRAINED_EDITOR = EditorSteps(300, 1, 10.0)


@dataclass(frozen=True)
class Plan:
    """The model that a budget affords, and how far it gets through the data."""

    shape: Shape
    batch_tokens: int
    epochs: float
    pressure: float  # to memorise, which grows with the passes and with the weights there are for each token


def plan_run(args: TrainingArguments, data: DataSize, flops: float, shapes: list[Shape], given: dict[str, Any]) -> Plan:
    """With the largest affordable one of `shapes`, but for the hyperparameters that are `given`."""

    def batch_tokens(shape: Shape) -> int:
        largest = PRETRAINED_BATCH if data.pretrained_flops else 18 * shape.width
        return given.get("batch_tokens", int(np.clip(data.tokens / 60, 256, largest)))

    def tokens_seen(shape: Shape) -> float:
        if args.seconds:
            return flops * (0.85 * args.seconds) / shape.flops_per_token(data)
        return args.steps * batch_tokens(shape) if args.steps else (args.epochs or 0) * data.tokens

    shapes = shapes if data.source_tokens else [replace(shape, encoder_layers=0) for shape in shapes]
    affordable = [
        shape
        for shape in shapes
        if tokens_seen(shape) >= TOKENS_PER_PARAMETER * shape.block_parameters
        and shape.block_parameters <= PARAMETERS_PER_DATA_TOKEN * data.tokens
    ]
    shape = (affordable or shapes[:1])[-1]
    layers = {name: given[name] for name in ("encoder_layers", "decoder_layers") if name in given}
    shape = replace(shape, width=given.get("hidden_size", shape.width), **layers)
    epochs = min(tokens_seen(shape) / data.tokens, given["max_epochs"])
    return Plan(shape, batch_tokens(shape), epochs, epochs * math.sqrt(shape.block_parameters / data.tokens))


def max_epochs(has_pretrained_decoder: bool) -> float:
    return 10.0 if has_pretrained_decoder else 30.0


def for_any_text(plan: Plan, data: DataSize, given: dict[str, Any], has_pretrained_encoder: bool) -> dict[str, Any]:
    return {
        "hidden_size": plan.shape.width,
        "heads": max(plan.shape.width // 32, 1),
        "encoder_layers": max(plan.shape.encoder_layers, 1),
        "decoder_layers": plan.shape.decoder_layers,
        "window": DEFAULT_WINDOWS.get(given.get("mixer", ""), 0),
        "batch_tokens": plan.batch_tokens,
        "calibrate": False,
        "spelling_learning_rate": 0.0,
        "latent_size": 128 if has_pretrained_encoder else WORDING_SIZE,
        "prior_components": int(np.clip(data.texts // 200, 1, 64)),
        "rate": default_rate(data.compressed_nats),
        "mean_code_share": 0.0,
        **NO_MEANING,
    }


def for_meaning(texts: int, encoder_width: int, given: dict[str, Any]) -> dict[str, Any]:
    """The sizes of a latent with a meaning. Of a given `latent_size`, the wording takes up to half."""
    meaning = encoder_width if texts < MIN_TEXTS_FOR_COMPONENTS else min(MEANING_SIZE, encoder_width)
    if size := given.get("latent_size"):
        meaning = int(np.clip(max(size - WORDING_SIZE, size // 2), 1, encoder_width))
    meaning = given.get("meaning_size", meaning)
    groups = int(np.clip(texts // TEXTS_A_GROUP, 1, MAX_GROUPS))
    return {"meaning_size": meaning, "latent_size": meaning + WORDING_SIZE, "prior_components": groups}


def readable_tokens(encoder: PreTrainedConfig, flops: float, seconds: float | None) -> float:
    """That a frozen encoder gets through in its share of the budget."""
    per_token = pretrained_flops(encoder, "whole", False) / 3  # a forward pass alone
    return READING_SHARE * (seconds or math.inf) * READING_SPEED * flops / max(per_token, 1)


def for_likelihood(plan: Plan, given: dict[str, Any]) -> dict[str, Any]:
    return _dropout(plan.pressure, DROPOUT) | {
        "weight_decay": _along(plan.pressure, WEIGHT_DECAY),
        "calibrate": plan.pressure > OVERCONFIDENT,
        "spelling_learning_rate": _spelling_learning_rate(given),
    }


def _spelling_learning_rate(given: dict[str, Any]) -> float:
    rate = round(SPELLING_LR_MULTIPLIER * given.get("learning_rate", Hyperparameters.learning_rate), 9)
    return 0.0 if given["tokenizer"] == "characters" else rate


def for_reconstruction(plan: Plan, given: dict[str, Any]) -> dict[str, Any]:
    mean_code_share = 0.45 if given.get("kl_schedule", "rate") == "rate" else 0.0
    return _dropout(plan.pressure, DROPOUT_TO_RECONSTRUCT) | {
        "weight_decay": 0.1,
        "mean_code_share": mean_code_share,
        # To paraphrase, the decoder must find words by itself, as a language model does.
        "spelling_learning_rate": _spelling_learning_rate(given) if given.get("meaning_size") else 0.0,
    }


def for_captions(plan: Plan, given: dict[str, Any]) -> dict[str, Any]:
    return _dropout(plan.pressure, DROPOUT) | {
        "weight_decay": _along(plan.pressure, WEIGHT_DECAY_TO_CAPTION),
        "label_smoothing": 0.0 if given.get("negatives_loss") == "nce" else 0.1,
    }


def for_pretrained_parts(plan: Plan, data: DataSize, has_pretrained_decoder: bool) -> dict[str, Any]:
    """Over all the others. Such a decoder learns a few thousand texts by heart in a few passes."""
    values: dict[str, Any] = {"weight_decay": 0.1} if data.pretrained_flops else {}
    if has_pretrained_decoder:
        values |= {"dropout": _along(plan.epochs, {1: 0.0, 4: 0.15, 10: 0.3}), "word_dropout": 0.0}
        values |= {"negatives": 4096, "calibrate": False, "spelling_learning_rate": 0.0}
    return values


def for_seq2seq(epochs: float, encoder_layers: int) -> dict[str, Any]:
    """For a pretrained encoder-decoder. In a short run, further steps gain more than further weights do."""
    return {
        "frozen_layers": 3 * encoder_layers // 8 if epochs < SHORT_RUN else 0,
        "tuning_learning_rate": SEQ2SEQ_RATE,
        "label_smoothing": 0.0,
        "negatives": 0,
    }


def is_low_rate(data: DataSize, given: dict[str, Any]) -> bool:
    """A latent that carries little of its text leaves the decoder to memorise as a language model does."""
    usual = default_rate(data.compressed_nats)
    return given.get("rate", usual) <= LIKELIHOOD_SHARE * usual and given.get("kl_schedule", "rate") == "rate"


def _dropout(pressure: float, curve: dict[int, float]) -> dict[str, Any]:
    return {"dropout": _along(pressure, curve), "word_dropout": _along(pressure, curve) / 2}


def _along(place: float, curve: dict[int, float]) -> float:
    return round(float(np.interp(place, list(curve), list(curve.values()))), 2)


def default_rate(compressed_nats: float) -> float:
    return float(round(min(max(RATE_SHARE * compressed_nats, 4.0), MAX_RATE)))


def nominal_flops(device: torch.device, processes: int) -> float:
    """Any device but CUDA counts as the CPU beside it: a model too large for its budget does not learn."""
    threads = min(torch.get_num_threads(), 8) ** 0.75  # these small matrices gain little from many
    return processes * (FLOPS_PER_GPU if device.type == "cuda" else FLOPS_PER_THREAD * threads)


def pretrained_flops(config: PreTrainedConfig, tuning: str, is_stored_if_frozen: bool) -> float:
    """Roughly, to train on one position."""
    weights = 12 * getattr(config, "num_hidden_layers", 12) * getattr(config, "hidden_size", 512) ** 2
    return {"frozen": 0 if is_stored_if_frozen else 4, "lora": 4, "attention": 5, "whole": 6}[tuning] * weights
