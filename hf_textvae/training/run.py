"""A training run from start to end."""

import os
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from accelerate.tracking import get_available_trackers
from accelerate.utils import broadcast, broadcast_object_list

from ..inference.attributes import check_labels
from ..modeling.configuration import NATIVE_FORMAT
from ..modeling.errors import InputError
from ..progress import clock, quietly, say
from .budget import Budget
from .closing import close
from .corpus import Corpus, read_corpus
from .defaults import nominal_flops
from .loop import Diverged, Loop
from .preparation import Prepared, prepare
from .run_folder import REPORT, RunFolder
from .settings import Hyperparameters, Settings, flag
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


def run_training(
    data: Any,
    validation: Any,
    folder: RunFolder,
    settings: Settings,
    resume: bool,
    overwrite: bool,
    started: float | None,
) -> TrainingResult:
    accelerator = _accelerator(settings, folder)
    budget = Budget(settings, accelerator.device, started)
    with ExitStack() as held, quietly(not accelerator.is_main_process):
        _claim(accelerator, folder, resume, overwrite, held)
        corpus = read_corpus(data, validation, settings)
        if corpus.train.table.label_column and settings.task == "vae":
            check_labels(corpus.train.table.label_column, corpus.train.values("label"))
        identity = _identity(settings, corpus, accelerator.num_processes)
        tensors, saved = folder.load_checkpoint() if resume else ({}, {})
        if resume:
            _check_unchanged(saved["identity"], identity)
            budget.resume(saved["spent"], saved.get("cpu_spent", 0.0), saved["seconds"])
        flops = nominal_flops(accelerator.device, accelerator.num_processes)
        with accelerator.main_process_first():  # the others then find the features in the cache
            run = prepare(corpus, settings, budget, flops, Hyperparameters(**saved["chosen"]) if resume else None)
        _agree_on_start(run, accelerator)
        loop = Loop(run, accelerator, budget)
        budget.allow_for(0)
        if resume:
            loop.state = unpack(tensors, saved["state"], run.model, loop.optimizers)
            say(f"Resuming at step {loop.state.step}.")
        _announce(run, budget)
        _train(loop, folder, identity)
        figures = (
            close(run, loop.state, budget, folder, accelerator.num_processes) if accelerator.is_main_process else {}
        )
        if figures:
            accelerator.log(
                {f"final/{name}": value for name, value in figures.items() if isinstance(value, float)}, loop.state.step
            )
        accelerator.wait_for_everyone()
        for tracker in accelerator.trackers:
            tracker.finish()
    return TrainingResult(folder.root, folder.run / REPORT, figures)


def _accelerator(settings: Settings, folder: RunFolder) -> Accelerator:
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


def _claim(accelerator: Accelerator, folder: RunFolder, resume: bool, overwrite: bool, held: ExitStack) -> None:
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


def _agree_on_start(run: Prepared, accelerator: Accelerator) -> None:
    """Principal components can come out turned on another machine, and after this only gradients are shared."""
    if accelerator.num_processes > 1:
        for name, tensor in run.model.state_dict().items():
            if name.startswith(("to_posterior.", "standardise.", "adapter.")):
                broadcast(tensor)


def _identity(settings: Settings, corpus: Corpus, processes: int) -> dict[str, Any]:
    """All that must be the same for a run to continue."""
    decisive = ("task", "minutes", "epochs", "steps", "seed", "encoder", "decoder", "init")
    options = {name: getattr(settings, name) for name in decisive} | settings.overrides
    return {"the data": corpus.fingerprint, "the number of processes": processes, "format_version": NATIVE_FORMAT} | {
        flag(name): value for name, value in options.items()
    }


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


def _announce(run: Prepared, budget: Budget) -> None:
    chosen, task = run.chosen, run.settings.task
    weights = sum(parameter.numel() for parameter in run.model.parameters() if parameter.requires_grad)
    rate = f", rate {chosen.rate:g} nats a text" if task == "vae" and chosen.kl_schedule == "rate" else ""
    time = "" if budget.seconds is None else f", for up to {clock(budget.training_seconds_left)}"
    width = run.model.get_decoder().config.hidden_size
    say(
        f"Training {weights / 1e6:.1f}M weights (width {width}, {len(run.tokenizer):,} tokens{rate}) on "
        f"{len(run.train):,} texts, with {len(run.held_out):,} held out{time}."
    )


def _train(loop: Loop, folder: RunFolder, identity: dict[str, Any]) -> None:
    run, accelerator, budget = loop.run, loop.accelerator, loop.budget

    def save() -> None:
        if accelerator.is_main_process:
            tensors, state = pack(loop.state, run.model, loop.optimizers)
            times = {"spent": budget.spent, "cpu_spent": budget.cpu_spent, "seconds": budget.seconds}
            folder.save_checkpoint(
                tensors, {"identity": identity, "chosen": asdict(run.chosen), "state": state, **times}
            )

    if accelerator.is_main_process:
        folder.hide_from_git()
    accelerator.init_trackers("hf_textvae", run.options_in_effect)
    try:
        stopped_by = loop.train(save)
    except Diverged as error:
        kept = (
            f"The last good checkpoint is {folder.checkpoint}."
            if folder.checkpoint.exists()
            else "No checkpoint had been saved."
        )
        rates = " and ".join(flag(name) for name in run.options_in_effect if name.endswith("learning_rate"))
        raise Diverged(f"{error} {kept} Start again with a lower {rates}.") from None
    if stopped_by:
        raise Stopped(
            stopped_by, f"Stopped at step {loop.state.step} and saved. Repeat the command with --resume to go on."
        )
