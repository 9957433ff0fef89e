"""From keywords, flags and a recipe to checked arguments. `hf_textvae_options` has the table."""

import difflib
import math
import os
from pathlib import Path
from typing import Any

import yaml

from hf_textvae_options import BUDGETS, TRAINING_OPTIONS, Option, ReadOptions, Setup, TrainingArguments

from ..data.readers.lines import UNDECODED, read_lines
from ..modeling.errors import InputError


def given_options(options: dict[str, Any], recipe: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """Keywords over the recipe. A budget of any kind replaces the recipe's."""
    given = {name.replace("-", "_"): value for name, value in options.items() if value is not None}
    written = _read_recipe(Path(recipe)) if recipe else {}
    if any(name in given for name in BUDGETS):
        written = {name: value for name, value in written.items() if name not in BUDGETS}
    return written | given


def parse_arguments(given: dict[str, Any], table: dict[str, Option]) -> TrainingArguments:
    values = {name: _checked(name, value, table) for name, value in given.items()}
    by_owner: dict[Any, dict[str, Any]] = {TrainingArguments: {}, ReadOptions: {}}
    overrides: dict[str, Any] = {}
    for name, value in values.items():
        by_owner.get(table[name].owner, overrides)[name] = value
    budgets = [name for name in BUDGETS if name in by_owner[TrainingArguments]]
    if len(budgets) > 1:
        raise InputError(f"Give one of `minutes`, `epochs` and `steps`; got `{'` and `'.join(budgets)}`.")
    if "kl_weight" in overrides:
        overrides.setdefault("kl_schedule", "constant")
    has_schedule = overrides.get("kl_schedule", "rate") != "rate"
    if ("rate" if has_schedule else "kl_weight") in overrides:
        raise InputError("A rate sets the KL weight itself. Give either `rate`, or `kl_weight` and `kl_schedule`.")
    if budgets not in ([], ["minutes"]):
        overrides.setdefault("max_epochs", math.inf)
    return TrainingArguments(
        **by_owner[TrainingArguments], reading=ReadOptions(**by_owner[ReadOptions]), overrides=overrides
    )


def unused_options(setup: Setup) -> dict[str, str]:
    """The options that have no effect on such a run, and why."""
    return {
        name: reason for name, row in TRAINING_OPTIONS.items() for reason, holds in row.unused.items() if holds(setup)
    }


def _checked(name: str, value: Any, table: dict[str, Option]) -> Any:
    if name not in table:
        close = difflib.get_close_matches(name, table, 1)
        hint = f"Did you mean `{close[0]}`?" if close else f"The options are: {', '.join(sorted(table))}."
        raise InputError(f"There is no option `{name}`. {hint}")
    if UNDECODED.search(str(value)) and name not in ("encoder", "decoder", "editor", "init", "cache_dir"):
        raise InputError(f"`{name}` holds bytes that are not UTF-8, and could not be saved.")
    try:
        return table[name].parse(value)
    except ValueError as wanted:
        raise InputError(f"`{name}` is {value!r}; give {wanted}.") from None


def _read_recipe(path: Path) -> dict[str, Any]:
    try:
        # Values stay text until they are checked, or YAML would read the language `no` as false.
        content = yaml.load("".join(read_lines(path, "utf-8-sig")), yaml.BaseLoader) or {}
    except yaml.YAMLError as error:
        raise InputError(f"The recipe {path} is not valid YAML: {error}") from error
    if not isinstance(content, dict) or not all(isinstance(value, str) for value in content.values()):
        raise InputError(f"The recipe {path} must be lines of `option: value`, such as `rate: 20`.")
    return {name.replace("-", "_"): value for name, value in content.items()}
