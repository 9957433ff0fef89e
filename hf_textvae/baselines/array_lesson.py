"""An autoencoder and its rows, as the loop sees them. A row counts as one token."""

from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from torch.nn import functional as F

from ..evaluation.arrays import apply, with_noise
from ..inference.devices import seeded
from ..training.lesson import Lesson
from ..training.objective import StepTotals, autocast, sum_gradients
from ..training.settings import Regimen, Settings

BATCH_ROWS = (64, 1024)
STEPS_AN_EPOCH = 50


def _redundancy(bits: Tensor) -> Tensor:
    """Zero if each bit is on in half of the rows and no two agree beyond chance. Without it, codes go unused."""
    signs = F.pad(2 * bits.float() - 1, (1, 0), value=1.0)
    return (signs.T @ signs / len(signs)).triu(1).square().sum()


class ArrayLesson(Lesson):
    def __init__(
        self, settings: Settings, chosen: Regimen, model: Any, train: np.ndarray, held_out: np.ndarray
    ) -> None:
        super().__init__(settings, chosen, model, has_kl=model.config.bottleneck == "gaussian")
        self.train, self.held_out = torch.from_numpy(train), held_out
        self.batch_rows = int(np.clip(len(train) / STEPS_AN_EPOCH, *BATCH_ROWS))
        self.unit = 1.0 if model.config.bounded else float(model.scale) ** 2  # so that no rate depends on the data's

    def plan(self, epoch: int) -> list[list[np.ndarray]]:
        order = np.random.default_rng([self.settings.seed, epoch]).permutation(len(self.train))
        return [[rows] for rows in np.array_split(order, -(-len(order) // self.batch_rows))]

    def accumulate(self, accelerator: Accelerator, groups: list[np.ndarray], progress: float) -> StepTotals:
        def losses(rows: np.ndarray) -> tuple[Tensor, Tensor, Tensor | float]:
            with autocast(accelerator, self.model):
                output = self.model(self.train[rows].to(self.model.device))
            error = output.squared_error.sum() / self.unit
            if self.model.config.bottleneck == "binary":
                return error + len(rows) * _redundancy(output.code), error.detach(), 0.0
            if output.kl is None:
                return error, error.detach(), 0.0
            return error + self.model.config.kl_weight * output.kl.sum(), error.detach(), output.kl.sum().detach()

        return sum_gradients(accelerator, self.model, groups, len(groups[0]), losses)

    def held_out_losses(self) -> tuple[float, float]:
        with seeded(0, self.model.device):
            found = apply(
                self.model, lambda rows: self.model(rows).reconstruction, with_noise(self.model, self.held_out)
            )
        error = float(np.square(found - self.held_out).sum()) / len(found) / self.unit
        return error, self.held_out_kl() if self.has_kl else 0.0

    def held_out_kl(self) -> float:
        return float(apply(self.model, lambda rows: self.model.posterior(rows).kl(), self.held_out).mean())
