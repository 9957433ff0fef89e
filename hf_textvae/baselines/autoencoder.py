"""An autoencoder for arrays, on the trainer of the text models. A row counts as one token."""

import math
import os
from collections.abc import Iterator
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from xxhash import xxh3_64_intdigest

from hf_textvae_options import AUTOENCODER_OPTIONS, BUDGETS, OptimizerConfig

from ..data.holdout import held_out_mask, sample_rows
from ..data.readers.arrays import Arrays, find_arrays, read_arrays
from ..evaluation.arrays import apply, measure_arrays, with_noise
from ..inference.devices import seeded
from ..modeling.autoencoder import ArrayAutoencoder
from ..modeling.errors import InputError
from ..modeling.summary import TrainingSummary
from ..progress import say
from ..publishing.array_report import render_array_report
from ..training.arguments import given_options
from ..training.checkpoint import TrainerState
from ..training.dataset import MAX_HELD_OUT, MIN_TEXTS
from ..training.losses import Loss
from ..training.tasks.base import FinishingStep, GradientTask
from ..training.train import TrainingResult, run
from .autoencoder_init import autoencoder_config, start_autoencoder

MINUTES = 3
MAX_EPOCHS = 200
MIN_STEPS = 3000  # however few the rows
NATS_A_NUMBER = 1.0  # the default rate of a variational code
BATCH_ROWS = (64, 1024)
STEPS_AN_EPOCH = 50


def train_autoencoder(
    data: Any,
    out: str | os.PathLike[str],
    kind: str = "deep",
    *,
    binary: bool = False,
    noise: float | None = None,
    resume: bool = False,
    overwrite: bool = False,
    started: float | None = None,
    **options: Any,
) -> TrainingResult:
    """Train a dense autoencoder, and set it beside PCA.

    Args:
        data: An array [rows, ...], or a .npy or .npz file.
        out, resume, overwrite, started: As for `train`.
        kind: `plain`, `deep`, `denoising` or `variational`.
        binary: Make each number of the code a bit.
        noise: Its deviation, for denoising.
        options: The others of `textvae baseline autoencoder`, such as `latent_size` and `minutes`.

    Example:
        >>> result = train_autoencoder(np.eye(8), "runs/eight", latent_size=3, steps=100)
    """
    given = given_options(options | {"kind": kind, "binary": binary, "noise": noise})
    if not given.keys() & BUDGETS:
        given["minutes"] = MINUTES
    if "rate" in given and kind != "variational":
        raise InputError("`rate` needs `kind='variational'`.")
    return run(AutoencoderTask, given, data, out, resume=resume, overwrite=overwrite, started=started)


class AutoencoderTask(GradientTask):
    model: ArrayAutoencoder
    options = AUTOENCODER_OPTIONS

    def read_data(self, data: Any, validation: Any, run_format: int) -> str:
        self.train, self.held_out, self.from_bytes, digest = _divide(data, self.args.seed)
        return digest

    def prepare(self, resumed: dict[str, Any] | None) -> None:
        given, rows = self.args.overrides, self.train.values
        config = autoencoder_config(rows, given["kind"], given.get("latent_size"), given["binary"], given.get("noise"))
        config.from_bytes = self.from_bytes
        with seeded(self.args.seed):
            self.model = start_autoencoder(config, rows).to(self.budget.device)
        values = {name: self.options[name].default for name in ("muon_learning_rate", "weight_decay")}
        values["rate"] = NATS_A_NUMBER * config.latent_size
        values["max_epochs"] = max(MAX_EPOCHS, MIN_STEPS / math.ceil(len(rows) / BATCH_ROWS[0]))
        values |= {item.name: given[item.name] for item in fields(OptimizerConfig) if item.name in given}
        self.hparams = OptimizerConfig(**values)
        self.has_kl = config.bottleneck == "gaussian"
        self.unit = 1.0 if config.bounded else float(self.model.scale) ** 2  # so that no setting depends on the data's

    def describe(self) -> str:
        config = self.model.config
        sizes = [math.prod(config.shape), *config.hidden_sizes, config.latent_size]
        return f"an autoencoder of sizes {'-'.join(map(str, sizes + sizes[-2::-1]))} on {len(self.train):,} rows"

    def batches(self, epoch: int) -> list[list[np.ndarray]]:
        order = np.random.default_rng([self.args.seed, epoch]).permutation(len(self.train))
        size = int(np.clip(len(order) / STEPS_AN_EPOCH, *BATCH_ROWS))
        return [[rows] for rows in np.array_split(order, math.ceil(len(order) / size))]

    def loss(self, rows: np.ndarray, progress: float, kl_weight: float) -> Loss:
        output = self.model(torch.from_numpy(self.train.values[rows]).to(self.model.device))
        error = output.squared_error.sum() / self.unit
        if self.model.config.bottleneck == "binary":
            return Loss(error + len(rows) * _redundancy(output.code), error.detach())
        if output.kl is None:
            return Loss(error, error.detach())
        return Loss(error + kl_weight * output.kl.sum(), error.detach(), output.kl.sum().detach())

    def held_out_losses(self) -> tuple[float, float]:
        model, rows = self.model, self.held_out.values
        with seeded(0, model.device):
            found = apply(model, lambda rows: model(rows).reconstruction, with_noise(model, rows))
        error = float(np.square(found - rows).sum()) / len(found) / self.unit
        return error, self.held_out_kl() if self.has_kl else 0.0

    def held_out_kl(self) -> float:
        return float(apply(self.model, lambda rows: self.model.posterior(rows).kl(), self.held_out.values).mean())

    def end_training(self, state: TrainerState) -> None:
        self.history, cpu_minutes = state.history, round(self.budget.cpu_spent / 60, 1)
        self.summary = TrainingSummary(
            kind=self.args.overrides["kind"], steps=state.step, seed=self.args.seed, cpu_minutes=cpu_minutes
        )

    def finishing_steps(self) -> Iterator[FinishingStep]:
        yield "evaluating it and drawing its report", self._evaluate

    def _evaluate(self) -> None:
        self.summary.held_out = self.figures = measure_arrays(self.model, self.held_out.values)
        self.report = render_array_report(self.model, self.held_out, self.figures, list(map(asdict, self.history)))

    def save(self, folder: Path) -> None:
        self.summary.store(self.model.config)
        self.model.save_pretrained(folder)


def _redundancy(bits: Tensor) -> Tensor:
    """Zero if each bit is on in half of the rows and no two agree beyond chance. Without it, codes go unused."""
    signs = F.pad(2 * bits.float() - 1, (1, 0), value=1.0)
    return (signs.T @ signs / len(signs)).triu(1).square().sum()


def _divide(data: Any, seed: int) -> tuple[Arrays, Arrays, bool, str]:
    """Training rows, held-out rows, whether they were pixels, and a digest. Copies of a row stay together."""
    train, held_out = read_arrays(data, "train"), find_arrays(data, "validation")
    groups = np.array([xxh3_64_intdigest(row) for row in train.values], np.uint64)
    if from_bytes := train.look_like_pixels:
        for arrays in (train, held_out):
            if arrays is not None and arrays.were_bytes:
                arrays.values /= 255
    if held_out is not None:
        if held_out.values.shape[1:] != train.values.shape[1:] or len(held_out) < 2:
            raise InputError("The validation array must have two rows or more, shaped like the training rows.")
        held_out = held_out.select(sample_rows(len(held_out), MAX_HELD_OUT))
    elif len(np.unique(groups)) < MIN_TEXTS:
        say("The rows are too few to hold any out, so all figures are on the training rows.")
        held_out = train
    else:
        chosen = held_out_mask(groups, seed, limit=MAX_HELD_OUT)
        train, held_out = train.select(~chosen), train.select(chosen)
    return (
        train,
        held_out,
        bool(from_bytes),
        f"{xxh3_64_intdigest(groups.data):x}{xxh3_64_intdigest(held_out.values.data):x}",
    )
