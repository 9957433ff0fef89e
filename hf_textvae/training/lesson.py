"""What the loop needs to know of a model and its data."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator

from .objective import StepTotals
from .optimizer import build_optimizers
from .settings import Regimen, Settings


@dataclass
class Lesson(ABC):
    settings: Settings
    chosen: Regimen
    model: Any
    has_kl: bool
    held_out_tokens: float = 1.0  # in an average held-out example
    most_checks: int = 20
    notes: tuple[str, ...] = ()  # shown under the progress bar

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return build_optimizers(self.model, self.chosen)

    @abstractmethod
    def plan(self, epoch: int) -> list[list[np.ndarray]]:
        """The rows of each step, in groups. Every epoch has as many steps."""

    @abstractmethod
    def accumulate(self, accelerator: Accelerator, groups: list[np.ndarray], progress: float) -> StepTotals:
        """Leave one step's gradient in the parameters."""

    @abstractmethod
    def held_out_losses(self) -> tuple[float, float]:
        """Reconstruction loss and KL of an average held-out example, with the same noise on every call."""

    @abstractmethod
    def held_out_kl(self) -> float:
        """The KL alone, which takes only the encoder."""

    def review(self, check: int, progress: float, kl: float) -> None:  # noqa: B027
        """After a held-out check, a chance to warn and to renew `notes`."""
