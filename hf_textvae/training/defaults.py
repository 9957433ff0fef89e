"""Model size, vocabulary, rate and regularisation, from the data and the budget.

Speed is a nominal figure for the device, not a measured one, so that a command always makes the same model.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from ..modeling.configuration import DEFAULT_WINDOWS
from .settings import Hyperparameters, Settings

FLOPS_PER_THREAD = 36e9  # sustained in training, as counted by `Shape.flops_per_token`
FLOPS_PER_GPU = 2e12
RATE_SHARE = 0.5  # of a text's compressed size
HIGHEST_RATE = 40.0
PRETRAINED_BATCH = 512  # tokens; a CPU gets through few of them, and steps count for more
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
    compressed_nats: float
    pretrained: tuple[str, ...] = ()  # "encoder", "decoder"
    pretrained_flops: float = 0.0  # for each token


@dataclass(frozen=True)
class Shape:
    width: int
    encoder_layers: int
    decoder_layers: int

    @property
    def block_parameters(self) -> int:
        return 10 * self.width**2 * (self.encoder_layers + self.decoder_layers)

    def flops_per_token(self, task: str, data: DataSize) -> float:
        layers = (
            self.decoder_layers * (1.4 if task == "caption" else 1)
            + self.encoder_layers * data.source_tokens / data.tokens
        )
        return 6 * (10 * self.width**2 * layers + 1000 * self.width) + data.pretrained_flops


# width, encoder layers, decoder layers
SHAPES = {
    "vae": [(64, 1, 2), (96, 1, 2), (128, 1, 2), (160, 1, 3), (192, 2, 3), (256, 2, 4), (384, 3, 6)],
    "lm": [(64, 0, 2), (96, 0, 2), (128, 0, 3), (192, 0, 3), (256, 0, 4), (384, 0, 6)],
    "caption": [(64, 2, 2), (96, 2, 2), (128, 2, 2), (160, 3, 2), (192, 3, 3), (256, 4, 4), (384, 4, 6)],
}
TOKENS_PER_PARAMETER = 4.0  # a shape is affordable if the budget trains it on this many
PARAMETERS_PER_DATA_TOKEN = 6.0  # beyond this a model only memorises sooner
LIKELIHOOD_SHARE = 0.3  # of the default rate; up to here a VAE is asked for likelihood, not reconstruction
# By the pressure to memorise. The first three pass near the settings of the recipes for PTB, Multi30k and Flickr8k.
DROPOUT = {4: 0.0, 7: 0.05, 16: 0.14, 26: 0.22, 80: 0.3}
WEIGHT_DECAY = {4: 0.1, 7: 0.15}
WEIGHT_DECAY_TO_CAPTION = WEIGHT_DECAY | {16: 0.15, 26: 0.2}
OVERCONFIDENT = 10
SPELLING_HASTE = 1.5  # times the rate of the table itself
DROPOUT_TO_RECONSTRUCT = {20: 0.0, 40: 0.1, 80: 0.2}


def _along(place: float, curve: dict[int, float]) -> float:
    return round(float(np.interp(place, list(curve), list(curve.values()))), 2)


def default_rate(compressed_nats: float) -> float:
    return float(round(min(max(RATE_SHARE * compressed_nats, 4.0), HIGHEST_RATE)))


def nominal_flops(device: torch.device, processes: int) -> float:
    """Any device but CUDA counts as the CPU beside it: a model too large for its budget does not learn."""
    threads = min(torch.get_num_threads(), 8) ** 0.75  # these small matrices gain little from many
    return processes * (FLOPS_PER_GPU if device.type == "cuda" else FLOPS_PER_THREAD * threads)


def _tuning(settings: Settings, part: str) -> str:
    # A language model has nothing else to train.
    return str(settings.overrides.get(f"{part}_tuning", "whole" if settings.task == "lm" else "frozen"))


def pretrained_flops(settings: Settings, configs: dict[str, Any], source_share: float) -> float:
    """Roughly, to train on one token. A frozen encoder's features are stored, so it costs nothing."""
    has_prefix = settings.task == "caption" and settings.overrides.get("bridge", "attention") == "attention"
    positions = {"encoder": source_share, "decoder": 1 + source_share * has_prefix}
    total = 0.0
    for part, config in configs.items():
        weights = 12 * getattr(config, "num_hidden_layers", 12) * getattr(config, "hidden_size", 512) ** 2
        per_weight = {"frozen": 4 * (part == "decoder"), "lora": 4, "whole": 6}[_tuning(settings, part)]
        total += per_weight * weights * positions[part]
    return total


def choose(
    settings: Settings, data: DataSize, vocabulary: dict[str, Any], flops: float, fixed: dict[str, Any]
) -> Hyperparameters:
    """`fixed` holds what the weights of a model being continued already decide."""
    task, given = settings.task, settings.overrides | fixed
    if task == "caption" and data.source_tokens and _tuning(settings, "decoder") == "lora":
        given = TO_ADAPT_TO_TEXT_PAIRS | given
    seconds = 0.85 * (settings.seconds or 0)

    def batch_tokens(shape: Shape) -> int:
        most = PRETRAINED_BATCH if data.pretrained_flops else 18 * shape.width
        return given.get("batch_tokens", int(np.clip(data.tokens / 60, 256, most)))

    def tokens_seen(shape: Shape) -> float:
        if settings.steps:
            return settings.steps * batch_tokens(shape)
        return settings.epochs * data.tokens if settings.epochs else flops * seconds / shape.flops_per_token(task, data)

    shapes = [Shape(width, encoder if data.source_tokens else 0, decoder) for width, encoder, decoder in SHAPES[task]]
    affordable = [
        shape
        for shape in shapes
        if tokens_seen(shape) >= TOKENS_PER_PARAMETER * shape.block_parameters
        and shape.block_parameters <= PARAMETERS_PER_DATA_TOKEN * data.tokens
    ]
    usual = shapes[2] if "decoder" in data.pretrained else (affordable or shapes[:1])[-1]
    shape = Shape(
        given.get("hidden_size", usual.width),
        given.get("encoder_layers", usual.encoder_layers),
        given.get("decoder_layers", usual.decoder_layers),
    )
    max_epochs = given.get("max_epochs", 10.0 if "decoder" in data.pretrained else 30.0)
    epochs = min(tokens_seen(shape) / data.tokens, max_epochs)
    # Memorising grows with the passes over the data and with the weights there are for each token.
    pressure = epochs * math.sqrt(shape.block_parameters / data.tokens)
    rate = given.get("rate", default_rate(data.compressed_nats))
    # A code that carries little of its text leaves the decoder to memorise as a language model does.
    reconstructs = task == "vae" and (
        rate > LIKELIHOOD_SHARE * default_rate(data.compressed_nats) or given.get("kl_schedule", "rate") != "rate"
    )
    dropout = _along(pressure, DROPOUT_TO_RECONSTRUCT if reconstructs else DROPOUT)
    weight_decay = _along(pressure, WEIGHT_DECAY_TO_CAPTION if task == "caption" else WEIGHT_DECAY)
    for_likelihood = not (reconstructs or task == "caption" or "decoder" in data.pretrained)
    if "decoder" in data.pretrained:  # it learns a few thousand texts by heart in a few passes
        dropout = _along(epochs, {1: 0.0, 4: 0.15, 10: 0.3})
    spelling_rate = round(SPELLING_HASTE * given.get("learning_rate", Hyperparameters.learning_rate), 9)
    chosen = Hyperparameters(
        **vocabulary,
        hidden_size=shape.width,
        heads=max(shape.width // 32, 1),
        encoder_layers=max(shape.encoder_layers, 1),
        decoder_layers=shape.decoder_layers,
        window=DEFAULT_WINDOWS.get(given.get("mixer", ""), 0),
        batch_tokens=batch_tokens(shape),
        weight_decay=0.1 if reconstructs or data.pretrained_flops else weight_decay,
        dropout=dropout,
        word_dropout=0.0 if "decoder" in data.pretrained else dropout / 2,
        label_smoothing=0.1 if task == "caption" and given.get("negatives_loss") != "nce" else 0.0,
        negatives=4096 if "decoder" in data.pretrained else 1024,
        calibrate=pressure > OVERCONFIDENT and for_likelihood,
        spelling_learning_rate=spelling_rate if for_likelihood and vocabulary["tokenizer"] != "characters" else 0.0,
        max_epochs=max_epochs,
        latent_size=128 if "encoder" in data.pretrained else 48,
        prior_components=int(np.clip(data.texts // 200, 1, 64)),
        prior_spread=0.6,
        rate=rate,
        free_bits=0.0,
        input_noise=0.0,
        no_code_share=0.15,
        mean_code_share=0.45 if reconstructs and given.get("kl_schedule", "rate") == "rate" else 0.0,
        bridge="attention",
        grid_size=4,
        decoder_tuning=_tuning(settings, "decoder"),
    )
    return replace(chosen, **given)
