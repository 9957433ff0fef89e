"""A text model's training run from start to end."""

from contextlib import ExitStack
from typing import Any

from accelerate import Accelerator
from accelerate.utils import broadcast

from ..progress import clock, quietly, say
from .budget import Budget
from .closing import close
from .conduct import (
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
from .corpus import RUN_FORMAT, read_corpus
from .defaults import nominal_flops
from .loop import Loop
from .preparation import Prepared, prepare
from .run_folder import REPORT, RunFolder
from .settings import Hyperparameters, Settings
from .text_lesson import TextLesson


def run_training(
    data: Any,
    validation: Any,
    folder: RunFolder,
    settings: Settings,
    resume: bool,
    overwrite: bool,
    started: float | None,
) -> TrainingResult:
    accelerator, device = start_accelerator(settings, folder)
    budget = Budget(settings, device, started)
    result = TrainingResult(folder.root, folder.run / REPORT, {}, is_main_process=False)
    with ExitStack() as held, quietly(not accelerator.is_main_process):
        claim(accelerator, folder, resume, overwrite, held)
        tensors, saved = take_up(folder, resume)
        corpus = read_corpus(data, validation, settings, saved.get("run_format", 1) if saved else RUN_FORMAT)
        identity = identity_of(settings, corpus.fingerprint, accelerator.num_processes)
        if saved:
            resume_clock(saved, identity, budget)
        elif resume and (finished := finished_result(folder, identity, overwrite)):
            return finished if accelerator.is_main_process else result
        flops = nominal_flops(device, accelerator.num_processes)
        with accelerator.main_process_first():  # the others then find the features in the cache
            run = prepare(corpus, settings, budget, flops, Hyperparameters(**saved["chosen"]) if saved else None)
        _agree_on_start(run, accelerator)
        loop = Loop(TextLesson(run), accelerator, budget)
        budget.allow_for(0)
        if saved:
            resume_loop(loop, tensors, saved, run.borrowed)
        _announce(run, budget)
        train_to_the_end(loop, folder, identity, run.options_in_effect, run.borrowed, corpus.run_format)
        if accelerator.is_main_process:
            result = close(run, loop.state, budget, folder, accelerator.num_processes, identity)
            numbers = {f"final/{name}": value for name, value in result.figures.items() if isinstance(value, float)}
            accelerator.log(numbers, loop.state.step)
        accelerator.wait_for_everyone()
        for tracker in accelerator.trackers:
            tracker.finish()
    return result


def _agree_on_start(run: Prepared, accelerator: Accelerator) -> None:
    """Principal components can come out turned on another machine, and after this only gradients are shared."""
    if accelerator.num_processes > 1:
        for name, tensor in run.model.state_dict().items():
            if name.startswith(("to_posterior.", "standardise.", "adapter.")):
                broadcast(tensor)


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
