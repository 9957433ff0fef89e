"""A text model's training run from start to end."""

from contextlib import ExitStack
from typing import Any

from accelerate import Accelerator
from accelerate.utils import broadcast

from ..inference.attributes import check_labels
from ..progress import clock, quietly, say
from .budget import Budget
from .closing import close
from .conduct import TrainingResult, claim, identity_of, resume_loop, start_accelerator, take_up, train_to_the_end
from .corpus import read_corpus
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
    accelerator = start_accelerator(settings, folder)
    budget = Budget(settings, accelerator.device, started)
    with ExitStack() as held, quietly(not accelerator.is_main_process):
        claim(accelerator, folder, resume, overwrite, held)
        corpus = read_corpus(data, validation, settings)
        if corpus.train.table.label_column and settings.task == "vae":
            check_labels(corpus.train.table.label_column, corpus.train.values("label"))
        identity = identity_of(settings, corpus.fingerprint, accelerator.num_processes)
        tensors, saved = take_up(folder, identity, budget) if resume else ({}, {})
        flops = nominal_flops(accelerator.device, accelerator.num_processes)
        with accelerator.main_process_first():  # the others then find the features in the cache
            run = prepare(corpus, settings, budget, flops, Hyperparameters(**saved["chosen"]) if resume else None)
        _agree_on_start(run, accelerator)
        loop = Loop(TextLesson(run), accelerator, budget)
        budget.allow_for(0)
        if resume:
            resume_loop(loop, tensors, saved, run.borrowed)
        _announce(run, budget)
        train_to_the_end(loop, folder, identity, run.options_in_effect, run.borrowed)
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
