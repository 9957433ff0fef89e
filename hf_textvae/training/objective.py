"""A model, its batches and its loss: all that the `Trainer` needs."""

from abc import ABC, abstractmethod

import numpy as np
import torch

from hf_textvae_options import OptimizerConfig, TrainingArguments

from ..modeling.base import NativeModel
from .budget import Budget
from .checkpoint import TrainerState
from .losses import Loss
from .optimizers import build_optimizers


class Objective(ABC):
    model: NativeModel
    hparams: OptimizerConfig
    has_kl = False
    held_out_tokens = 1.0  # in an average held-out example
    max_evaluations = 20
    notes: tuple[str, ...] = ()  # shown under the progress bar

    def __init__(self, args: TrainingArguments, budget: Budget) -> None:
        self.args, self.budget = args, budget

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

    def review(self, state: TrainerState) -> None:  # noqa: B027
        """After an evaluation, a chance to warn and to renew `notes`."""
