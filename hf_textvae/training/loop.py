"""The one training loop."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
import torch
from accelerate import Accelerator

from ..inference.devices import seed_globally, seeded
from ..modeling.errors import InputError
from ..progress import Progress
from .budget import Budget
from .lesson import Lesson
from .monitor import Monitor
from .objective import sparse_tables
from .optimizer import learning_rate_share
from .rate import RateController, annealed_share
from .state import RunState

STEERED_FROM = 0.75  # held-out KL drifts from training KL as the learning rate dies away
STEPS_BETWEEN_STEERS = 16
MOST_BAD_STEPS = 10


class Loop:
    def __init__(self, lesson: Lesson, accelerator: Accelerator, budget: Budget) -> None:
        self.lesson, self.accelerator, self.budget = lesson, accelerator, budget
        chosen, settings = lesson.chosen, lesson.settings
        self.optimizers = lesson.optimizers()
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["peak_lr"] = group["lr"]
        self.state = RunState(RateController(chosen.rate))
        self._plan = lru_cache(1)(lesson.plan)
        self.steps_per_epoch = len(self._plan(0))
        epochs = min(settings.epochs or math.inf, chosen.max_epochs)
        self.most_steps = max(np.ceil(min(settings.steps or math.inf, epochs * self.steps_per_epoch)), 1)
        self.checks = int(np.clip(self.most_steps // 10, 1, lesson.most_checks))
        self.monitor = Monitor(lesson)

    def train(self, save: Callable[[], None]) -> int | None:
        """Run to the end and return None, or save and return the number of the signal that asked for a stop."""
        state, settings = self.state, self.lesson.settings
        self.lesson.model.train()
        began = time.monotonic()
        save_at = began + settings.checkpoint_seconds
        progress_then, seconds_then = state.progress, state.training_seconds
        window = max(self.budget.training_seconds_left, 1e-3)
        with (
            Progress("Training", 1) as display,
            _caught_signals() as signals,
            seeded(settings.seed, self.budget.device),
            sparse_tables(self.lesson.model),
        ):
            while state.progress < 1:
                self._step()
                elapsed = time.monotonic() - began
                state.training_seconds = seconds_then + elapsed
                by_clock = progress_then + (1 - progress_then) * elapsed / window if window < math.inf else 0.0
                by_clock, stop = self._agreed(by_clock, max(signals, default=0))
                state.progress = min(float(max(by_clock, state.step / self.most_steps)), 1.0)
                if state.progress * self.checks >= state.checks + 1:
                    state.checks = int(state.progress * self.checks)
                    entry = self.monitor.check(state, self.budget.spent)
                    self.accelerator.log(
                        {name: value for name, value in entry.items() if isinstance(value, float)}, state.step
                    )
                elif state.progress > STEERED_FROM and state.step % STEPS_BETWEEN_STEERS == 0:
                    self.monitor.steer(state)
                if stop or state.progress >= 1 or time.monotonic() >= save_at:
                    saving = time.monotonic()
                    if stop or state.progress >= 1 or not state.bad_steps:
                        save()
                    # A large model is saved less often, so that saving never takes much of the run.
                    save_at = time.monotonic() + settings.checkpoint_seconds * max(time.monotonic() - saving, 1)
                if stop:
                    return stop
                left = elapsed * (1 - state.progress) / max(state.progress - progress_then, 1e-9)
                display.show(state.progress, left, self._figures(), self.lesson.notes)
        return None

    def _step(self) -> None:
        state, lesson, model = self.state, self.lesson, self.lesson.model
        # Seeded from the step, so that a resumed run draws what an unbroken one would.
        seeds = np.random.SeedSequence([lesson.settings.seed, state.step, self.accelerator.process_index])
        seed_globally(int(seeds.generate_state(1)[0]), self.budget.device)
        if lesson.has_kl:
            model.config.kl_weight = self._kl_weight()
        epoch, position = divmod(state.step, self.steps_per_epoch)
        totals = lesson.accumulate(self.accelerator, self._plan(epoch)[position], state.progress)
        size = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).item()
        if math.isfinite(size + totals.nll + totals.kl):
            self._update()
            state.controller.observe(totals.kl, totals.texts, state.progress)
            loss = (totals.nll + totals.kl) / totals.tokens
            state.recent_loss = loss if state.recent_loss is None else 0.9 * state.recent_loss + 0.1 * loss
            state.bad_steps = 0
        else:
            state.bad_steps += 1
        state.step += 1
        state.tokens += totals.tokens
        if state.bad_steps >= min(MOST_BAD_STEPS, self.most_steps):
            raise Diverged(
                f"The loss or gradient was not finite for {state.bad_steps} steps in a row, up to step {state.step}."
            )

    def _update(self) -> None:
        share = learning_rate_share(self.state.step, self.state.progress)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = share * group["peak_lr"]
            optimizer.step()

    def _kl_weight(self) -> float:
        chosen, state = self.lesson.chosen, self.state
        if chosen.kl_schedule == "rate":
            return state.controller.weight(state.progress)
        return chosen.kl_weight * annealed_share(chosen.kl_schedule, state.progress, chosen.kl_cycles)

    def _agreed(self, by_clock: float, stop: int) -> tuple[float, int]:
        """The first process's clock, and a signal to any process."""
        if self.accelerator.num_processes == 1:
            return by_clock, stop
        everyone = self.accelerator.gather(torch.tensor([[by_clock, stop]], device=self.accelerator.device))
        return everyone[0, 0].item(), int(everyone[:, 1].max())

    def _figures(self) -> str:
        state = self.state
        figures = f"step {state.step}  loss {state.recent_loss or math.nan:.2f}"
        if state.history:
            figures += f"  held-out {state.history[-1]['held_out_loss_per_token']:.2f}"
        return figures + (f"  KL {state.controller.expected_kl:.1f}" if self.lesson.has_kl else "")


class Diverged(InputError):
    """Training has lost its way numerically."""


@contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """Note Ctrl-C and SIGTERM, so that the step in hand can finish and be saved."""
    caught: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
