"""A run from start to end, for every task."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from accelerate import Accelerator

from ..evaluation.jobs.grading import Example
from ..inference.training_texts import hide_from_git
from ..modeling.errors import InputError
from ..modeling.folders import CONFIG
from ..progress import clock, quietly, say
from .arguments import parse_arguments
from .budget import Budget
from .checkpoint import Checkpoint, Evaluation, changes_between, run_fingerprint
from .dataset import RUN_FORMAT
from .finalize import finalize
from .processes import lock, share_start, start_accelerator
from .run_folder import FINGERPRINT, REPORT, RunFolder, read_run_file
from .tasks import TASKS
from .tasks.base import GradientTask, Task
from .trainer import Diverged, Stopped, Trainer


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
    attributes: dict[str, dict[str, Any]] = field(default_factory=dict)  # for each, as `fit_attribute` reports
    examples: list[Example] = field(default_factory=list)  # typical outputs, each with what it was given


def task_named(name: str, given: Iterable[str]) -> type[Task]:
    """One of `train`'s, if it has a use for all the given options."""
    if name not in TASKS:
        raise InputError(f"`task` is {name!r}; give one of {', '.join(TASKS)}.")
    task = TASKS[name]
    for option in given:
        if option in task.options and (feature := task.options[option].needs) not in (None, *task.features):
            other = [name for name, other in TASKS.items() if feature in other.features][-1]
            raise InputError(f"`{option}` has no use with the task {name}. Remove it, or pass `task='{other}'`.")
    return task


def run(
    task_class: type[Task],
    options: dict[str, Any],
    data: Any,
    out: str | os.PathLike[str],
    *,
    validation: Any = None,
    resume: bool = False,
    overwrite: bool = False,
    started: float | None = None,
) -> TrainingResult:
    args, folder = parse_arguments(options, task_class.options), RunFolder(out)
    accelerator, device = start_accelerator(args, folder)
    task = task_class(args, Budget(args, device, accelerator.num_processes, started))
    result = TrainingResult(folder.root, folder.run / REPORT, {}, is_main_process=accelerator.is_main_process)
    with ExitStack() as held, quietly(not accelerator.is_main_process):
        lock(accelerator, folder, resume, overwrite, held)
        checkpoint = Checkpoint.load(folder.checkpoint) if resume and folder.checkpoint.is_file() else None
        digest = task.read_data(data, validation, checkpoint.run_format if checkpoint else RUN_FORMAT)
        fingerprint = run_fingerprint(task.args, digest, accelerator.num_processes)
        if checkpoint:
            _refuse_changes(changes_between(checkpoint.identity, fingerprint))
            task.budget.resume(checkpoint.spent, checkpoint.cpu_spent, checkpoint.seconds)
        elif resume and (figures := _finished_figures(folder, fingerprint, overwrite)) is not None:
            return replace(result, figures=figures) if accelerator.is_main_process else result
        with accelerator.main_process_first():  # the others then find the features in the cache
            task = task.specialised()
            task.prepare(checkpoint.chosen if checkpoint else None)
        history = _fit(task, accelerator, folder, fingerprint, checkpoint) if isinstance(task, GradientTask) else []
        if accelerator.is_main_process:
            failed_steps = finalize(task, folder, fingerprint, history)
            result = replace(result, figures=task.figures, failed_steps=failed_steps, attributes=task.attributes)
            result = replace(result, examples=task.examples)
            numbers = {f"final/{name}": value for name, value in task.figures.items() if isinstance(value, float)}
            accelerator.log(numbers, history[-1].step if history else None)
        accelerator.wait_for_everyone()
        for tracker in accelerator.trackers:
            tracker.finish()
    return result


def _fit(
    task: GradientTask,
    accelerator: Accelerator,
    folder: RunFolder,
    fingerprint: dict[str, Any],
    resumed: Checkpoint | None,
) -> list[Evaluation]:
    """Train to the end, with checkpoints on the way, and leave the best weights in the model."""
    budget, options = task.budget, task.options_in_effect()
    share_start(task.model, accelerator)
    trainer = Trainer(task, accelerator)
    budget.allow_for(0)
    if resumed:
        if resumed.borrowed != task.start_digest:
            _refuse_changes("the model that it started from (`init`, `encoder` or `decoder`) has changed")
        trainer.load_checkpoint(resumed)
        say(f"Resuming at step {trainer.state.step}.")
    elif accelerator.is_main_process:
        # The model, and in a checkpoint the trained weights, their best so far and at least one moment.
        folder.check_room(sum(weight.nbytes * (4 if weight.requires_grad else 1) for weight in task.model.parameters()))
        hide_from_git(folder.root)
    say(
        f"Training {task.describe()}"
        + (f", for up to {clock(budget.training_seconds_left)}." if budget.seconds else ".")
    )

    def save() -> None:
        if accelerator.is_main_process:
            start = (fingerprint, task.start_digest, asdict(task.hparams))
            times = (budget.spent, budget.cpu_spent, budget.seconds)
            run_format = resumed.run_format if resumed else RUN_FORMAT
            Checkpoint(*start, asdict(trainer.state), *times, run_format, trainer.state_dict()).save(folder.checkpoint)

    accelerator.init_trackers("hf_textvae", options)
    try:
        if stopped_by := trainer.train(save):
            raise Stopped(
                stopped_by, f"Stopped at step {trainer.state.step} and saved. Repeat it with `resume=True` to go on."
            )
        if trainer.state.best is None:
            raise Diverged("The held-out loss was never finite.")
    except Diverged as error:
        kept = (
            f"The last good checkpoint is {folder.checkpoint}."
            if folder.checkpoint.exists()
            else "No checkpoint had been saved."
        )
        names = " and ".join(f"`{name}`" for name in options if name.endswith("learning_rate") and options[name])
        raise Diverged(f"{error} {kept} Start again with a lower {names}.") from None
    task.model.eval().load_state_dict(trainer.best_weights, strict=False)
    task.end_training(trainer.state)
    return trainer.state.history


def _refuse_changes(changes: str) -> None:
    if changes:
        raise InputError(
            f"This run cannot be resumed: {changes}. Undo that, or pass `overwrite=True` in place of `resume=True`."
        )


def _finished_figures(folder: RunFolder, fingerprint: dict[str, Any], overwrite: bool) -> dict[str, Any] | None:
    """For resuming without a checkpoint: the figures, if this very run has finished. None means that it is to begin."""
    if not folder.written():
        return None
    record = folder.run / FINGERPRINT
    changes = (
        changes_between(read_run_file(record, dict), fingerprint)
        if record.is_file()
        else "it left no record of its options"
    )
    if not changes:
        say(f"The run in {folder.root} has finished already.")
        return (read_run_file(folder.root / CONFIG, dict).get("training_summary") or {}).get("held_out", {})
    if not overwrite:
        raise InputError(
            f"{folder.root} holds another run, which has finished: {changes}. "
            "Pass `overwrite=True` to replace it, or another `out`."
        )
    return None
