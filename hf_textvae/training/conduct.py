"""What every run does around its loop: take the folder, save checkpoints, stop and resume."""

import os
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from accelerate.tracking import get_available_trackers
from accelerate.utils import broadcast_object_list
from torch import Tensor

from ..modeling.configuration import NATIVE_FORMAT
from ..modeling.errors import InputError
from ..progress import say
from .budget import Budget
from .loop import Diverged, Loop
from .run_folder import RunFolder
from .settings import Settings, flag
from .state import pack, unpack


@dataclass(frozen=True)
class TrainingResult:
    """`figures` are on held-out texts, under the keys of `evaluate`. They are empty but in the main process."""

    out: Path
    report: Path
    figures: dict[str, Any]


class Stopped(KeyboardInterrupt):
    """A signal ended the run, after a checkpoint was saved."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def start_accelerator(settings: Settings, folder: RunFolder) -> Accelerator:
    installed = [str(tracker) for tracker in get_available_trackers()]
    if settings.tracker and settings.tracker not in installed:
        raise InputError(
            f"The tracker {settings.tracker!r} is unknown or not installed. Install it with pip; "
            f"those at hand are: {', '.join(installed) or 'none'}."
        )
    accelerator = Accelerator(log_with=settings.tracker, project_dir=str(folder.run / "trackers"))
    if accelerator.mixed_precision not in ("no", "bf16"):
        raise InputError(f"Mixed precision {accelerator.mixed_precision} is not supported. Use bf16, or none.")
    if int(os.environ.get("WORLD_SIZE", 1)) != accelerator.num_processes:
        raise InputError(
            "These processes were started together but cannot reach each other. On CPUs, set ACCELERATE_USE_CPU=true."
        )
    return accelerator


def claim(accelerator: Accelerator, folder: RunFolder, resume: bool, overwrite: bool, held: ExitStack) -> None:
    """The main process takes the folder, and all stop if it cannot."""
    refusal = [None]
    if accelerator.is_main_process:
        try:
            held.enter_context(folder.locked())
            folder.check(resume, overwrite)
        except InputError as error:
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


def take_up(folder: RunFolder, identity: dict[str, Any], budget: Budget) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The checkpoint of an interrupted run, whose clock `budget` then continues."""
    tensors, saved = folder.load_checkpoint()
    _check_unchanged(saved["identity"], identity)
    budget.resume(saved["spent"], saved.get("cpu_spent", 0.0), saved["seconds"])
    return tensors, saved


def resume_loop(loop: Loop, tensors: dict[str, Tensor], saved: dict[str, Any], borrowed: str = "") -> None:
    if saved.get("borrowed", borrowed) != borrowed:
        raise InputError(
            "This run cannot be resumed: the model that it started from (--init, --encoder or --decoder) has changed. "
            "Put that model back, or start again with --overwrite."
        )
    loop.state = unpack(tensors, saved["state"], loop.lesson.model, loop.optimizers)
    say(f"Resuming at step {loop.state.step}.")


def _check_unchanged(before: dict[str, Any], now: dict[str, Any]) -> None:
    changes = [
        "the data is different"
        if name == "the data"
        else f"{name} was {before.get(name)} and is now {now.get(name)}".replace("None", "not given")
        for name in before | now
        if before.get(name) != now.get(name)
    ]
    if changes:
        raise InputError(
            f"This run cannot be resumed: {'; '.join(changes)}. Repeat its command with --resume, "
            "or start again with --overwrite."
        )


def train_to_the_end(
    loop: Loop, folder: RunFolder, identity: dict[str, Any], options: dict[str, Any], borrowed: str = ""
) -> None:
    """With checkpoints on the way. `options` are those in effect, and `borrowed` identifies the models built on."""
    lesson, accelerator, budget = loop.lesson, loop.accelerator, loop.budget
    start = {"identity": identity, "borrowed": borrowed, "chosen": asdict(lesson.chosen)}

    def save() -> None:
        if accelerator.is_main_process:
            tensors, state = pack(loop.state, lesson.model, loop.optimizers)
            times = {"spent": budget.spent, "cpu_spent": budget.cpu_spent, "seconds": budget.seconds}
            folder.save_checkpoint(tensors, {**start, "state": state, **times})

    if accelerator.is_main_process:
        folder.hide_from_git()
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
