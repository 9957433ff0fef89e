"""Choices that every result rests on, held to `pinned.json`. After changing one on purpose, run this module."""

import json
import re
import tempfile
from dataclasses import asdict
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import hf_textvae
from hf_textvae.baselines import train_autoencoder
from hf_textvae.training.defaults import DataSize
from hf_textvae.training.trainer import Trainer
from tests.helpers import draw_scenes, pairs, texts
from tests.pretrained import save_family
from tests.training.choosing import arguments, hyperparameters

PINNED = Path(__file__).with_name("pinned.json")
RECIPES = sorted((Path(__file__).parents[2] / "training").glob("*.yaml"))
TASKS = {
    "vae": {},
    "meaning": {"encoder": "meaning"},
    "low rate": {"rate": 5},
    "annealed": {"kl_schedule": "linear"},
    "lm": {"task": "lm"},
    "characters": {"task": "lm", "tokenizer": "characters", "mixer": "convolution"},
    "caption": {"task": "caption"},
    "pretrained vae": {"encoder": "a", "decoder": "b"},
    "pretrained lm": {"task": "lm", "decoder": "b"},
    "adapted caption": {"task": "caption", "decoder": "b", "decoder_tuning": "lora"},
}
DEFAULTS = {
    f"{name}, {tokens} tokens, {minutes} minutes": (options | {"minutes": minutes}, None, tokens)
    for name, options in TASKS.items()
    for tokens, minutes in ((20_000, 10), (400_000, 2), (400_000, 20), (20_000_000, 120))
} | {recipe.name: ({}, recipe, 500_000) for recipe in RECIPES}
MODELS = {
    "vae": {"encoder": "scratch", "mixer": "lstm+attention", "spelling_learning_rate": 0.015},
    "lm": {"task": "lm", "mixer": "convolution"},
    "translator": {"task": "caption"},
    "captioner": {"task": "caption", "encoder": "scratch", "bridge": "vector"},
    "tuned vae": {"encoder": "bert", "decoder": "gpt2", "encoder_tuning": "whole", "decoder_tuning": "lora"},
    "frozen translator": {"task": "caption", "decoder": "llama"},
    "autoencoder": {},
}


def chosen_defaults(options, recipe, tokens):
    settings = arguments(options, recipe)
    source_tokens = 0 if settings.task == "lm" or settings.encoder not in (None, "scratch", "meaning") else tokens
    data = DataSize(tokens // 12, tokens, source_tokens, 60, 2e8 * bool(settings.decoder))
    return " ".join(
        f"{name}={value}" for name, value in asdict(hyperparameters(data, options, recipe, vocab_size=4000)).items()
    )


def optimizer_groups(name, folder, tiny):
    """In the order in which a checkpoint numbers them: each group's settings, and its weights without block numbers."""
    options = {key: tiny(value) if value in ("bert", "gpt2", "llama") else value for key, value in MODELS[name].items()}
    data = pairs(99) if "translator" in name else texts(60)
    if "translator" in name:
        options.setdefault("encoder", "scratch")
    if name == "captioner":
        draw_scenes(data := folder / "data", 24)
    with patch.object(Trainer, "train", autospec=True, side_effect=SystemExit) as train, pytest.raises(SystemExit):
        if name == "autoencoder":
            train_autoencoder(np.eye(8), folder / "out", steps=1)
        hf_textvae.train(data, folder / "out", steps=1, quiet=True, **options)
    trainer = train.call_args.args[0]
    names = {weight: re.sub(r"\.\d+\.", ".N.", key) for key, weight in trainer.model.named_parameters()}
    return [
        f"{type(optimizer).__name__} {group['lr']:g} {group['weight_decay']:g}: "
        + " ".join(dict.fromkeys(names.get(weight, "its own") for weight in group["params"]))
        for optimizer in trainer.optimizers
        for group in optimizer.param_groups
    ]


@pytest.mark.parametrize("name", DEFAULTS)
def test_defaults(name):
    assert set(chosen_defaults(*DEFAULTS[name]).split()) == set(
        json.loads(PINNED.read_text())["defaults"][name].split()
    )


@pytest.mark.parametrize("name", MODELS)
def test_each_weights_optimizer_group(name, tmp_path, tiny):
    assert optimizer_groups(name, tmp_path, tiny) == json.loads(PINNED.read_text())["optimizers"][name]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        families = cache(lambda family: save_family(family, Path(root, family)))
        pins = {
            "defaults": {name: chosen_defaults(*case) for name, case in DEFAULTS.items()},
            "optimizers": {name: optimizer_groups(name, Path(root, name), families) for name in MODELS},
        }
    PINNED.write_text(json.dumps(pins, indent=1) + "\n")
