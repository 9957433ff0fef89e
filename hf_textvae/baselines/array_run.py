"""An autoencoder's training run, on the loop that trains the text models."""

import math
import os
from contextlib import ExitStack
from dataclasses import asdict, fields
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from ..data.arrays import Arrays, find_arrays, read_arrays
from ..data.holdout import held_out_mask, sample_rows
from ..evaluation.arrays import measure_arrays
from ..inference.devices import seeded
from ..modeling.errors import InputError
from ..progress import quietly, say
from ..publishing.array_report import render_array_report
from ..training.budget import Budget
from ..training.conduct import (
    TrainingResult,
    claim,
    finished_result,
    identity_of,
    resume_clock,
    resume_loop,
    start_accelerator,
    take_up,
    train_to_the_end,
)
from ..training.corpus import FEWEST_TEXTS, MOST_HELD_OUT
from ..training.finishing import FinishingSteps
from ..training.loop import Loop
from ..training.run_folder import REPORT, RunFolder, write_run_files
from ..training.settings import BUDGETS, Regimen, Settings
from .array_lesson import BATCH_ROWS, ArrayLesson
from .array_start import describe, start_autoencoder

OPTIONS = (
    *BUDGETS,
    "seed",
    "device",
    "latent_size",
    "rate",
    "learning_rate",
    "muon_learning_rate",
    "weight_decay",
    "checkpoint_seconds",
)
DEFAULT_MINUTES = 3
MOST_EPOCHS = 200
FEWEST_STEPS = 3000  # however few the rows
NATS_A_NUMBER = 1.0  # the default rate of a variational code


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
    """`data` is an array [rows, ...], or a .npy or .npz file. The budget and the other `options` are as for `train`."""
    if all(options.get(name) is None for name in BUDGETS):
        options["minutes"] = DEFAULT_MINUTES
    settings, folder = Settings.limited_to(OPTIONS, options, "vae"), RunFolder(out)
    if "rate" in settings.overrides and kind != "variational":
        raise InputError("--rate needs --kind variational.")
    accelerator, device = start_accelerator(settings, folder)
    budget = Budget(settings, device, started)
    result = TrainingResult(folder.root, folder.run / REPORT, {}, is_main_process=False)
    with ExitStack() as held, quietly(not accelerator.is_main_process):
        claim(accelerator, folder, resume, overwrite, held)
        train, held_out, from_bytes, fingerprint = _divide(data, settings.seed)
        config = describe(train.values, kind, settings.overrides.get("latent_size"), binary, noise)
        config.from_bytes = from_bytes
        identity = identity_of(settings, fingerprint, accelerator.num_processes)
        identity |= {"--kind": kind, "--binary": binary, "--noise": noise}
        tensors, saved = take_up(folder, resume)
        if saved:
            resume_clock(saved, identity, budget)
        elif resume and (finished := finished_result(folder, identity, overwrite)):
            return finished if accelerator.is_main_process else result
        with seeded(settings.seed):
            model = start_autoencoder(config, train.values).to(device)
        chosen = _regimen(settings, len(train), config.latent_size)
        loop = Loop(ArrayLesson(settings, chosen, model, train.values, held_out.values), accelerator, budget)
        budget.allow_for(0)
        if saved:
            resume_loop(loop, tensors, saved)
        sizes = [math.prod(config.shape), *config.hidden_sizes, config.latent_size]
        say(f"Training an autoencoder of sizes {'-'.join(map(str, sizes + sizes[-2::-1]))} on {len(train):,} rows.")
        train_to_the_end(
            loop, folder, identity, {name: value for name, value in asdict(chosen).items() if name in OPTIONS}
        )
        if accelerator.is_main_process:
            result = _close(loop, held_out, folder, kind, identity)
        accelerator.wait_for_everyone()
    return result


def _divide(data: Any, seed: int) -> tuple[Arrays, Arrays, bool, str]:
    """Training rows, held-out rows, whether they were pixels, and a fingerprint. Copies of a row stay together."""
    train, held_out = read_arrays(data, "train"), find_arrays(data, "validation")
    groups = np.array([xxh3_64_intdigest(row) for row in train.values], np.uint64)
    if from_bytes := train.look_like_pixels:
        for arrays in (train, held_out):
            if arrays is not None and arrays.were_bytes:
                arrays.values /= 255
    if held_out is not None:
        if held_out.values.shape[1:] != train.values.shape[1:] or len(held_out) < 2:
            raise InputError("The validation array must have two rows or more, shaped like the training rows.")
        held_out = held_out.select(sample_rows(len(held_out), MOST_HELD_OUT))
    elif len(np.unique(groups)) < FEWEST_TEXTS:
        say("The rows are too few to hold any out, so all figures are on the training rows.")
        held_out = train
    else:
        chosen = held_out_mask(groups, seed, most=MOST_HELD_OUT)
        train, held_out = train.select(~chosen), train.select(chosen)
    return (
        train,
        held_out,
        bool(from_bytes),
        f"{xxh3_64_intdigest(groups.data):x}{xxh3_64_intdigest(held_out.values.data):x}",
    )


def _regimen(settings: Settings, rows: int, latent_size: int) -> Regimen:
    usual: dict[str, Any] = {
        "learning_rate": 0.01,
        "muon_learning_rate": 0.03,
        "weight_decay": 0.01,
        "rate": NATS_A_NUMBER * latent_size,
        "max_epochs": max(MOST_EPOCHS, FEWEST_STEPS / math.ceil(rows / BATCH_ROWS[0])),
    }
    names = {item.name for item in fields(Regimen)}
    return Regimen(**usual | {name: value for name, value in settings.overrides.items() if name in names})


def _close(loop: Loop, held_out: Arrays, folder: RunFolder, kind: str, identity: dict[str, Any]) -> TrainingResult:
    model, state, steps = loop.lesson.model.eval(), loop.state, FinishingSteps()
    model.load_state_dict(state.best_weights, strict=False)
    model.config.training_summary = {
        "kind": kind,
        "steps": state.step,
        "seed": loop.lesson.settings.seed,
        "cpu_minutes": round(loop.budget.cpu_spent / 60, 1),
    }
    if not folder.written():
        with folder.publishing(keep_checkpoint=True) as stage:
            model.save_pretrained(stage)
    figures, report = {}, None
    with steps.attempt("evaluating it and drawing its report"):
        model.config.training_summary["held_out"] = figures = measure_arrays(model, held_out.values)
        report = render_array_report(model, held_out, figures, state.history)
    with folder.publishing(keep_checkpoint=bool(steps.failed)) as stage:
        model.save_pretrained(stage)
        write_run_files(stage, identity, state.history, report)
    return TrainingResult(folder.root, folder.run / REPORT, figures, steps.failed)
