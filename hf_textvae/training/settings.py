"""Every option of a training run, checked on creation. Flags override the recipe, which overrides the defaults."""

import difflib
import math
import os
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, get_args

import yaml

from ..data.columns import ReadOptions
from ..data.lines import UNDECODED, read_lines
from ..modeling.configuration import ENCODER_MIXERS, MIXERS
from ..modeling.errors import InputError
from ..publishing.metadata import checked_language, checked_license

DEFAULT_MINUTES = 10.0
BUDGETS = ("minutes", "epochs", "steps")

POSITIVE = {"test": lambda value: value > 0, "wanted": "above 0"}
NOT_NEGATIVE = {"test": lambda value: value >= 0, "wanted": "of 0 or more"}


def up_to(most: int, least: int = 1) -> dict[str, Any]:
    """For a size. Far beyond what a laptop can train, and short of what would hang it."""
    return {"test": lambda value: least <= value <= most, "wanted": f"from {least} to {most:,}"}


SHARE = {"test": lambda value: 0 <= value <= 0.99, "wanted": "from 0 to 0.99"}
VAE = {"tasks": ("vae",)}
CAPTION = {"tasks": ("caption",)}
JOINED = {"tasks": ("vae", "caption")}
TUNING = {"choices": ("frozen", "lora", "whole")}


@dataclass(frozen=True, kw_only=True)
class Regimen:
    """What the loop and its optimisers need, whatever the model."""

    learning_rate: float = field(default=0.01, metadata=POSITIVE)
    muon_learning_rate: float = field(default=0.02, metadata=POSITIVE)
    projection_learning_rate: float = field(default=0.002, metadata=NOT_NEGATIVE | VAE)
    tuning_learning_rate: float = field(default=1e-4, metadata=POSITIVE)
    weight_decay: float = field(default=0.1, metadata=NOT_NEGATIVE)
    max_epochs: float = field(metadata=POSITIVE)
    keep: str = field(default="best", metadata={"choices": ("best", "last")})
    rate: float = field(metadata=POSITIVE | VAE)
    kl_schedule: str = field(default="rate", metadata={"choices": ("rate", "constant", "linear", "cyclical")} | VAE)
    kl_weight: float = field(default=1.0, metadata=NOT_NEGATIVE | VAE)
    kl_cycles: int = field(default=4, metadata=POSITIVE | VAE)


@dataclass(frozen=True, kw_only=True)
class Hyperparameters(Regimen):
    """What follows from the data and the budget, unless the user sets it."""

    tokenizer: str = field(metadata={"choices": ("bpe", "words", "characters")})
    vocab_size: int = field(metadata=up_to(10_000_000))
    max_length: int = field(metadata=up_to(1_000_000))
    hidden_size: int = field(metadata=up_to(4096))
    heads: int = field(metadata=up_to(256))
    encoder_layers: int = field(metadata=up_to(64) | JOINED)
    decoder_layers: int = field(metadata=up_to(64))
    mixer: str = field(default="attention", metadata={"choices": MIXERS})
    encoder_mixer: str = field(default="attention", metadata={"choices": ENCODER_MIXERS} | JOINED)
    window: int = field(default=0, metadata=up_to(1024, least=0))
    dilation: int = field(default=2, metadata=up_to(64))
    batch_tokens: int = field(metadata=up_to(10_000_000))
    dropout: float = field(metadata=SHARE)
    word_dropout: float = field(metadata=SHARE)
    label_smoothing: float = field(metadata=SHARE)
    negatives: int = field(metadata=up_to(10_000_000, least=0))
    negatives_loss: str = field(default="softmax", metadata={"choices": ("softmax", "nce")})
    calibrate: bool = False
    spelling_learning_rate: float = field(default=0.0, metadata=NOT_NEGATIVE)
    latent_size: int = field(metadata=up_to(2048) | VAE)
    prior_components: int = field(metadata=up_to(1024) | VAE)
    prior_spread: float = field(metadata=POSITIVE | VAE)
    free_bits: float = field(metadata=NOT_NEGATIVE | VAE)
    input_noise: float = field(metadata=SHARE | VAE)
    no_code_share: float = field(metadata=SHARE | VAE)
    mean_code_share: float = field(metadata=SHARE | VAE)
    bridge: str = field(metadata={"choices": ("attention", "vector")} | CAPTION)
    grid_size: int = field(metadata=up_to(32) | CAPTION)
    encoder_tuning: str = field(default="frozen", metadata=TUNING | JOINED)
    decoder_tuning: str = field(default="frozen", metadata=TUNING)
    lora_rank: int = field(default=8, metadata=up_to(1024))

    def for_task(self, task: str) -> dict[str, Any]:
        """The values that act in this task, in a form that can be given back as options."""
        idle = ("kl_weight", "kl_cycles") if self.kl_schedule == "rate" else ("rate",)
        return {
            item.name: getattr(self, item.name)
            for item in fields(self)
            if _serves(item, task) and item.name not in idle
        }


@dataclass(frozen=True)
class Settings:
    """What the user asked for."""

    task: str = field(default="vae", metadata={"choices": ("vae", "caption", "lm")})
    minutes: float | None = field(default=None, metadata=POSITIVE)
    epochs: float | None = field(default=None, metadata=POSITIVE)
    steps: int | None = field(default=None, metadata=up_to(10**12))
    seed: int = field(default=0, metadata={"test": lambda value: 0 <= value < 2**32, "wanted": "from 0 to 4294967295"})
    encoder: str | None = field(default=None, metadata=JOINED)
    decoder: str | None = None
    init: str | None = None
    cache_dir: str | None = None
    tracker: str | None = None
    device: str | None = None
    license: str | None = field(default=None, metadata={"tidy": checked_license})
    language: str | None = field(default=None, metadata={"tidy": checked_language})
    card_note: str | None = None
    checkpoint_seconds: float = field(default=30.0, metadata=NOT_NEGATIVE)
    reading: ReadOptions = ReadOptions()
    overrides: dict[str, Any] = field(default_factory=dict)  # of Hyperparameters

    @classmethod
    def from_options(cls, options: dict[str, Any], recipe: str | os.PathLike[str] | None = None) -> "Settings":
        given = {name.replace("-", "_"): value for name, value in options.items() if value is not None}
        written = _read_recipe(Path(recipe)) if recipe else {}
        if any(name in given for name in BUDGETS):
            written = {name: value for name, value in written.items() if name not in BUDGETS}
        values = {name: _checked(name, value) for name, value in (written | given).items()}
        task = values.get("task", "vae")
        for name in values:
            if not _serves(OPTIONS[name], task):
                raise InputError(
                    f"{name} has no use with the task {task}. Remove it, "
                    f"or pass --task {OPTIONS[name].metadata['tasks'][-1]}."
                )
        if len(budgets := [name for name in BUDGETS if name in values]) > 1:
            raise InputError(f"Give one of minutes, epochs and steps; got {' and '.join(budgets)}.")
        _settle_schedule(values)

        def part(kind: type) -> dict[str, Any]:
            return {item.name: values[item.name] for item in fields(kind) if item.name in values}

        return cls(**part(cls), reading=ReadOptions(**part(ReadOptions)), overrides=part(Hyperparameters))

    @classmethod
    def limited_to(cls, names: tuple[str, ...], options: dict[str, Any], task: str) -> "Settings":
        """For a baseline, which has a use for only some of the options."""
        for name in set(options) - set(names):
            raise InputError(f"There is no option {name} here. The options are: {', '.join(sorted(names))}.")
        return cls.from_options(options | {"task": task})

    @property
    def seconds(self) -> float | None:
        """The time budget; None for a run counted in steps or epochs."""
        return None if self.steps or self.epochs else 60 * (self.minutes or DEFAULT_MINUTES)


OPTIONS = {
    item.name: item
    for kind in (Settings, ReadOptions, Hyperparameters)
    for item in fields(kind)
    if item.name not in ("reading", "overrides")
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _serves(option: Field[Any], task: str) -> bool:
    return task in option.metadata.get("tasks", (task,))


def _settle_schedule(values: dict[str, Any]) -> None:
    if "kl_weight" in values:
        values.setdefault("kl_schedule", "constant")
    schedule = values.get("kl_schedule", "rate")
    if ("rate" in values and schedule != "rate") or ("kl_weight" in values and schedule == "rate"):
        raise InputError("A rate sets the KL weight itself. Give either rate, or kl_weight and kl_schedule.")
    if "epochs" in values or "steps" in values:
        values.setdefault("max_epochs", math.inf)


def _checked(name: str, value: Any) -> Any:
    if name not in OPTIONS:
        close = difflib.get_close_matches(name, OPTIONS, 1)
        hint = f"Did you mean {flag(close[0])}?" if close else f"The options are: {', '.join(sorted(OPTIONS))}."
        raise InputError(f"There is no option {flag(name)}. {hint}")
    option = OPTIONS[name]
    kind: Any = (get_args(option.type) or [option.type])[0]
    rule = option.metadata
    wanted = {int: "a whole number", float: "a number", bool: "true or false", str: "a name"}[kind]
    wanted = (
        f"one of {', '.join(rule['choices'])}" if "choices" in rule else f"{wanted} {rule.get('wanted', '')}".strip()
    )
    try:
        # By way of text, so that 2.5 is no whole number and True is no number.
        result = {"true": True, "false": False}[str(value).lower()] if kind is bool else kind(str(value))
    except (KeyError, ValueError):
        result = None
    endless = result == math.inf and name != "max_epochs"
    if (
        result is None
        or endless
        or result not in rule.get("choices", [result])
        or not rule.get("test", lambda _: True)(result)
    ):
        raise InputError(f"{flag(name)} is {value!r}; give {wanted}.")
    if kind is str and UNDECODED.search(str(result)) and name not in ("encoder", "decoder", "init", "cache_dir"):
        raise InputError(f"{flag(name)} holds bytes that are not UTF-8, and could not be saved.")
    return rule["tidy"](result) if "tidy" in rule else result


def _read_recipe(path: Path) -> dict[str, Any]:
    try:
        # Values stay text until they are checked, or YAML would read the language `no` as false.
        content = yaml.load("".join(read_lines(path, "utf-8-sig")), yaml.BaseLoader) or {}
    except yaml.YAMLError as error:
        raise InputError(f"The recipe {path} is not valid YAML: {error}") from error
    if not isinstance(content, dict) or not all(isinstance(value, str) for value in content.values()):
        raise InputError(f"The recipe {path} must be lines of `option: value`, such as `rate: 20`.")
    return {name.replace("-", "_"): value for name, value in content.items()}
