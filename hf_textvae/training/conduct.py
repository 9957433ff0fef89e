"""What every run does around its loop: take the folder, save checkpoints, stop and resume."""

import os
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.tracking import get_available_trackers
from accelerate.utils import InitProcessGroupKwargs, broadcast_object_list, parse_flag_from_env
from torch import Tensor

from ..inference.devices import choose_device
from ..inference.training_texts import hide_from_git
from ..modeling.configuration import NATIVE_FORMAT
from ..modeling.errors import InputError
from ..modeling.folders import CONFIG
from ..progress import say
from .budget import Budget
from .corpus import RUN_FORMAT
from .loop import Diverged, Loop
from .run_folder import IDENTITY, REPORT, RunFolder, read_run_file
from .settings import Settings, flag
from .state import pack, unpack

# For the first process to compute every feature, or to finish the model. NCCL would give up after ten minutes.
LONGEST_WAIT = timedelta(days=2)


@dataclass(frozen=True)
class TrainingResult:
    """`figures` are on held-out texts, under the keys of `evaluate`.

    They are empty but in the main process, and if evaluating is among the `failed_steps` at the end of the run.
    """

    out: Path
    report: Path
    figures: dict[str, Any]
    failed_steps: tuple[str, ...] = ()
    is_main_process: bool = True


class Stopped(KeyboardInterrupt):
    """A signal ended the run, after a checkpoint was saved."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def start_accelerator(settings: Settings, folder: RunFolder) -> tuple[Accelerator, torch.device]:
    """With the device to train on. Only for several processes is that Accelerate's, which would take MPS unasked."""
    installed = [str(tracker) for tracker in get_available_trackers()]
    if settings.tracker and settings.tracker not in installed:
        raise InputError(
            f"The tracker {settings.tracker!r} is unknown or not installed. Install it with pip; "
            f"those at hand are: {', '.join(installed) or 'none'}."
        )
    device = choose_device(settings.device or ("cpu" if parse_flag_from_env("ACCELERATE_USE_CPU") else None))
    processes = int(os.environ.get("WORLD_SIZE", 1))
    if processes > 1 and (device.index is not None or device.type == "mps"):
        raise InputError(f"Several processes cannot share the device {device}. Give --device cuda or cpu.")
    accelerator = Accelerator(
        cpu=processes > 1 and device.type == "cpu",
        log_with=settings.tracker,
        project_dir=str(folder.run / "trackers"),
        kwargs_handlers=[InitProcessGroupKwargs(timeout=LONGEST_WAIT)],
    )
    if accelerator.mixed_precision not in ("no", "bf16"):
        raise InputError(f"Mixed precision {accelerator.mixed_precision} is not supported. Use bf16, or none.")
    if processes != accelerator.num_processes:
        raise InputError(
            "These processes were started together but cannot reach each other. On CPUs, give --device cpu."
        )
    return accelerator, accelerator.device if processes > 1 else device


def claim(accelerator: Accelerator, folder: RunFolder, resume: bool, overwrite: bool, held: ExitStack) -> None:
    """The main process takes the folder, and all stop if it cannot."""
    refusal = [None]
    if accelerator.is_main_process:
        try:
            held.enter_context(folder.locked())
            folder.check(resume, overwrite)
        except (InputError, OSError) as error:
            refusal = [str(error)]  # type: ignore[list-item]
    if (message := broadcast_object_list(refusal)[0]) is not None:
        raise InputError(message)


def identity_of(settings: Settings, fingerprint: str, processes: int) -> dict[str, Any]:
    """All that must be the same for a run to continue."""
    decisive = ("task", "minutes", "epochs", "steps", "seed", "encoder", "decoder", "init")
    options = {name: getattr(settings, name) for name in decisive} | settings.overrides
    return {"the data": fingerprint, "the number of processes": processes, "format_version": NATIVE_FORMAT} | {
        flag(name): value for name, value in options.items()
    }


def take_up(folder: RunFolder, resume: bool) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The checkpoint of an interrupted run. Both parts are empty if the run is to begin."""
    return folder.load_checkpoint() if resume and folder.checkpoint.is_file() else ({}, {})


def resume_clock(saved: dict[str, Any], identity: dict[str, Any], budget: Budget) -> None:
    if changes := _changes(saved["identity"], identity):
        raise InputError(
            f"This run cannot be resumed: {changes}. Repeat its command with --resume, "
            "or start again with --overwrite in its place."
        )
    budget.resume(saved["spent"], saved.get("cpu_spent", 0.0), saved["seconds"])


def finished_result(folder: RunFolder, identity: dict[str, Any], overwrite: bool) -> TrainingResult | None:
    """For --resume without a checkpoint: the result, if this very run has finished. None means that it is to begin."""
    if not folder.written():
        return None
    record = folder.run / IDENTITY
    changes = _changes(read_run_file(record, dict), identity) if record.is_file() else ""
    if overwrite and (changes or not record.is_file()):
        return None
    if changes or not (folder.root / CONFIG).is_file():
        raise InputError(
            f"{folder.root} holds another run, which has finished{f': {changes}' * bool(changes)}. "
            "Pass --overwrite to replace it, or another --out."
        )
    say(f"The run in {folder.root} has finished already.")
    summary = read_run_file(folder.root / CONFIG, dict).get("training_summary") or {}
    return TrainingResult(folder.root, folder.run / REPORT, summary.get("held_out", {}))


def resume_loop(loop: Loop, tensors: dict[str, Tensor], saved: dict[str, Any], borrowed: str = "") -> None:
    if saved.get("borrowed", borrowed) != borrowed:
        raise InputError(
            "This run cannot be resumed: the model that it started from (--init, --encoder or --decoder) has changed. "
            "Put that model back, or start again with --overwrite."
        )
    loop.state = unpack(tensors, saved["state"], loop.lesson.model, loop.optimizers)
    say(f"Resuming at step {loop.state.step}.")


def _changes(before: dict[str, Any], now: dict[str, Any]) -> str:
    return "; ".join(
        "the data is different"
        if name == "the data"
        else f"{name} was {before.get(name)} and is now {now.get(name)}".replace("None", "not given")
        for name in before | now
        if before.get(name) != now.get(name)
    )


def train_to_the_end(
    loop: Loop,
    folder: RunFolder,
    identity: dict[str, Any],
    options: dict[str, Any],
    borrowed: str = "",
    run_format: int = RUN_FORMAT,
) -> None:
    """With checkpoints on the way. `options` are those in effect, and `borrowed` identifies the models built on."""
    lesson, accelerator, budget = loop.lesson, loop.accelerator, loop.budget
    start = {"identity": identity, "borrowed": borrowed, "chosen": asdict(lesson.chosen), "run_format": run_format}

    def save() -> None:
        if accelerator.is_main_process:
            tensors, state = pack(loop.state, lesson.model, loop.optimizers)
            times = {"spent": budget.spent, "cpu_spent": budget.cpu_spent, "seconds": budget.seconds}
            folder.save_checkpoint(tensors, {**start, "state": state, **times})

    if accelerator.is_main_process:
        # The model, and in a checkpoint the trained weights, their best so far and at least one moment.
        sizes = [weight.nbytes * (4 if weight.requires_grad else 1) for weight in lesson.model.parameters()]
        folder.check_room(0 if folder.checkpoint.exists() else sum(sizes))
        hide_from_git(folder.root)
    accelerator.init_trackers("hf_textvae", options)
    try:
        stopped_by = loop.train(save)
    except Diverged as error:
        kept = (
            f"The last good checkpoint is {folder.checkpoint}."
            if folder.checkpoint.exists()
            else "No checkpoint had been saved."
        )
        rates = " and ".join(flag(name) for name in options if name.endswith("learning_rate") and options[name])
        raise Diverged(f"{error} {kept} Start again with a lower {rates}.") from None
    if stopped_by:
        raise Stopped(
            stopped_by, f"Stopped at step {loop.state.step} and saved. Repeat the command with --resume to go on."
        )
