"""What sets one kind of run apart from another. `train.run` does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from hf_textvae_options import TRAINING_OPTIONS, OptimizerConfig, Option, TrainingArguments

from ...modeling.base import NativeModel
from ..budget import Budget
from ..checkpoint import TrainerState
from ..losses import Loss
from ..optimizers import build_optimizers

FinishingStep = tuple[str, Callable[[], None]]  # what it does, as in "fitting the prior", and the doing of it


class Task(ABC):
    """Its methods are called in the order in which they stand."""

    options: ClassVar[dict[str, Option]] = TRAINING_OPTIONS
    features: ClassVar[tuple[str, ...]] = ()  # which of those options `need`
    reads_sources = False  # beside its texts

    def __init__(self, args: TrainingArguments, budget: Budget) -> None:
        self.args, self.budget = args, budget
        self.figures: dict[str, Any] = {}  # on held-out data
        self.report: str | None = None  # HTML

    @abstractmethod
    def read_data(self, data: Any, validation: Any, run_format: int) -> str:
        """Returns a digest of the data, by which a resumed run knows it."""

    @abstractmethod
    def prepare(self, resumed: dict[str, Any] | None) -> None:
        """Make the model, the same in every process. `resumed` are the hyperparameters of an interrupted run."""

    def finishing_steps(self) -> Iterable[FinishingStep]:
        """One that fails is reported, and the rest go on."""
        return ()

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Into an empty folder; before the finishing steps, and again after them."""


class GradientTask(Task):
    """One whose model the `Trainer` trains, between `prepare` and the finishing steps."""

    model: NativeModel
    hparams: OptimizerConfig
    has_kl = False
    start_digest = ""  # of the models that it builds on, which a checkpoint lacks
    held_out_tokens = 1.0  # in an average held-out example
    max_evaluations = 20
    notes: tuple[str, ...] = ()  # shown under the progress bar

    def describe(self) -> str:
        """What follows "Training" in the announcement."""
        return f"{self.model.num_parameters() / 1e6:.1f}M weights"

    def options_in_effect(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self.hparams).items() if name in self.options}

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return build_optimizers(self.model, self.hparams)

    @abstractmethod
    def batches(self, epoch: int) -> list[list[np.ndarray]]:
        """The rows of each step, in groups. Every epoch has as many steps."""

    def count_tokens(self, rows: np.ndarray) -> int:
        """What the loss is averaged over."""
        return len(rows)

    @abstractmethod
    def loss(self, rows: np.ndarray, progress: float, kl_weight: float) -> Loss: ...

    @abstractmethod
    def held_out_losses(self) -> tuple[float, float]:
        """The NLL and KL of an average held-out example, with the same noise on every call."""

    def held_out_kl(self) -> float:
        """Worth a method of its own where it is quicker alone."""
        return self.held_out_losses()[1]

    def review(self, state: TrainerState) -> None:
        """After an evaluation, a chance to warn and to renew `notes`."""

    def end_training(self, state: TrainerState) -> None:
        """The model has its best weights."""
