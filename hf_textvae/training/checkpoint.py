"""All that a run must remember to go on exactly. Batches and random draws follow from the step, so are not here."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from hf_textvae_options import TrainingArguments, flag

from ..modeling.configuration import NATIVE_FORMAT
from ..modeling.errors import InputError
from ..modeling.folders import flush, usual_mode
from .kl_schedule import RateController


@dataclass
class Evaluation:
    """Of the held-out examples, during a run."""

    step: int
    progress: float
    seconds: float
    training_loss_per_token: float | None
    held_out_loss_per_token: float
    loss: float  # by which the best is chosen
    comparable: bool = True  # false while the KL is off the asked rate
    reconstruction_loss: float | None = None
    kl: float | None = None
    kl_weight: float | None = None

    def record(self) -> dict[str, Any]:
        """Its line of the run's history."""
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass
class TrainerState:
    controller: RateController
    step: int = 0
    tokens: int = 0
    training_seconds: float = 0.0
    progress: float = 0.0  # the share of the run that is done
    checks: int = 0  # evaluations made
    bad_steps: int = 0  # in a row
    recent_loss: float | None = None  # nats a token
    history: list[Evaluation] = field(default_factory=list)
    best: Evaluation | None = None  # the one that `best_weights` belong to


@dataclass
class Checkpoint:
    """The field names are those of the file."""

    identity: dict[str, Any]  # the run's fingerprint
    borrowed: str  # the digest of the models that it started from
    chosen: dict[str, Any]  # its hyperparameters
    state: dict[str, Any]
    spent: float
    cpu_spent: float
    seconds: float | None
    run_format: int = 1
    tensors: dict[str, Tensor] = field(default_factory=dict)

    def under(self, prefix: str) -> dict[str, Tensor]:
        return {name.removeprefix(prefix): value for name, value in self.tensors.items() if name.startswith(prefix)}

    def trainer_state(self) -> TrainerState:
        records: dict[str, Any] = {
            "controller": RateController(**self.state["controller"]),
            "history": [Evaluation(**entry) for entry in self.state["history"]],
            "best": self.state["best"] and Evaluation(**self.state["best"]),
        }
        return TrainerState(**self.state | records)

    def save(self, path: Path) -> None:
        """One file, put in place whole or not at all."""
        part = path.with_suffix(".part")
        try:
            values = {name: value for name, value in vars(self).items() if name != "tensors"}
            save_file(self.tensors, part, {"state": json.dumps(values)})
            flush(part)
            with suppress(OSError):  # some drives have no modes
                part.chmod(usual_mode(path.parent))
            os.replace(part, path)
        except (OSError, SafetensorError) as error:
            part.unlink(missing_ok=True)
            advice = "The last one is whole: make room, then pass `resume=True`." if path.exists() else "Make room."
            raise InputError(f"A checkpoint could not be written to {path} ({error}). {advice}") from error

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with safe_open(path, "pt") as file:
                tensors = {name: file.get_tensor(name).clone() for name in file.offset_keys()}
                return cls(**json.loads(file.metadata()["state"]), tensors=tensors)
        except (SafetensorError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error}). Start again with `overwrite=True`.") from error


def run_fingerprint(args: TrainingArguments, data_digest: str, processes: int) -> dict[str, Any]:
    """All that must be the same for a run to continue."""
    decisive = ("task", "minutes", "epochs", "steps", "seed", "encoder", "decoder", "init")
    if_given = {name: value for name in ("editor", "editor_steps", "main_job") if (value := getattr(args, name))}
    options = {name: getattr(args, name) for name in decisive} | if_given | args.overrides
    run = {"the data": data_digest, "the number of processes": processes, "format_version": NATIVE_FORMAT}
    return run | {flag(name): value for name, value in options.items()}


def changes_between(before: dict[str, Any], now: dict[str, Any]) -> str:
    """Two fingerprints, in words."""
    changes = []
    for key in before | now:
        name = f"`{key[2:].replace('-', '_')}`" if key.startswith("--") else key
        if before.get(key) != now.get(key):
            change = f"{name} was {before.get(key)} and is now {now.get(key)}".replace("None", "not given")
            changes.append("the data is different" if key == "the data" else change)
    return "; ".join(changes)
