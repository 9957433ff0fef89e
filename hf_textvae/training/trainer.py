"""The one training loop."""

import math
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from ..inference.devices import seed_globally, seeded
from ..modeling.base import NativeModel
from ..modeling.errors import InputError
from ..progress import Progress
from .checkpoint import Checkpoint, Evaluation, TrainerState
from .kl_schedule import SETTLED, RateController, scheduled_kl_weight
from .losses import Loss
from .objective import Objective
from .optimizers import learning_rate_share

STEERED_FROM = 0.75  # held-out KL drifts from training KL as the learning rate dies away
STEPS_BETWEEN_STEERS = 16
RATE_TOLERANCE = 0.1
MAX_BAD_STEPS = 10


class Trainer:
    def __init__(self, task: Objective, accelerator: Accelerator) -> None:
        self.task, self.accelerator = task, accelerator
        self.model, self.config, self.args, self.budget = task.model, task.hparams, task.args, task.budget
        self.optimizers = task.optimizers()
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["peak_lr"] = group["lr"]
        self.state = TrainerState(RateController(self.config.rate))
        self.best_weights: dict[str, Tensor] = {}
        self.kl_weight = 0.0  # of the last step
        self._batches = lru_cache(1)(task.batches)
        self.steps_per_epoch = len(self._batches(0))
        epochs = min(self.args.epochs or math.inf, self.config.max_epochs)
        self.max_steps = max(np.ceil(min(self.args.steps or math.inf, epochs * self.steps_per_epoch)), 1)
        self.evaluations = int(np.clip(self.max_steps // 10, 1, task.max_evaluations))

    def train(self, save: Callable[[], None]) -> int | None:
        """Run to the end and return None, or save and return the number of the signal that asked for a stop."""
        state, began = self.state, time.monotonic()
        save_at = began + self.args.checkpoint_seconds
        progress_then, seconds_then = state.progress, state.training_seconds
        window = max(self.budget.training_seconds_left, 1e-3)
        self.model.train()
        with (
            Progress("Training", 1) as display,
            _caught_signals() as signals,
            seeded(self.args.seed, self.budget.device),
            sparse_tables(self.model),
        ):
            while state.progress < 1:
                self.training_step()
                elapsed = time.monotonic() - began
                state.training_seconds = seconds_then + elapsed
                by_clock = progress_then + (1 - progress_then) * elapsed / window if window < math.inf else 0.0
                by_clock, stop = self._agreed(by_clock, max(signals, default=0))
                state.progress = min(float(max(by_clock, state.step / self.max_steps)), 1.0)
                self._evaluate_if_due()
                if stop or state.progress >= 1 or (time.monotonic() >= save_at and not state.bad_steps):
                    saving = time.monotonic()
                    save()
                    # A large model is saved less often, so that saving never takes much of the run.
                    save_at = time.monotonic() + self.args.checkpoint_seconds * max(time.monotonic() - saving, 1)
                if stop:
                    return stop
                left = elapsed * (1 - state.progress) / max(state.progress - progress_then, 1e-9)
                display.show(state.progress, left, self._status(), self.task.notes)
        return None

    def training_step(self) -> None:
        state, task = self.state, self.task
        # Seeded from the step, so that a resumed run draws what an unbroken one would.
        seeds = np.random.SeedSequence([self.args.seed, state.step, self.accelerator.process_index])
        seed_globally(int(seeds.generate_state(1)[0]), self.budget.device)
        if task.has_kl:
            self.kl_weight = scheduled_kl_weight(self.config, state.controller, state.progress)
        epoch, position = divmod(state.step, self.steps_per_epoch)
        groups = self._batches(epoch)[position]
        tokens = sum(map(task.count_tokens, groups))
        loss = partial(task.loss, progress=state.progress, kl_weight=self.kl_weight)
        nll, kl = compute_gradients(self.accelerator, self.model, groups, tokens, loss)
        gradient_norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0).item()
        if math.isfinite(gradient_norm + nll + kl):
            self._update_weights()
            if task.has_kl:
                state.controller.observe(kl, sum(map(len, groups)), state.progress)
            per_token = (nll + kl) / tokens
            state.recent_loss = per_token if state.recent_loss is None else 0.9 * state.recent_loss + 0.1 * per_token
            state.bad_steps = 0
        else:
            state.bad_steps += 1
        state.step += 1
        state.tokens += tokens
        if state.bad_steps >= min(MAX_BAD_STEPS, self.max_steps):
            raise Diverged(
                f"The loss or gradient was not finite for {state.bad_steps} steps in a row, up to step {state.step}."
            )

    def _update_weights(self) -> None:
        share = learning_rate_share(self.state.step, self.state.progress)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = share * group["peak_lr"]
            optimizer.step()

    @property
    def _follows_a_rate(self) -> bool:
        return self.task.has_kl and self.config.kl_schedule == "rate"

    def _evaluate_if_due(self) -> None:
        state = self.state
        if state.progress * self.evaluations >= state.checks + 1:
            state.checks = int(state.progress * self.evaluations)
            self.model.eval()
            self.evaluate()
            self.model.train()
        elif self._follows_a_rate and state.progress > STEERED_FROM and state.step % STEPS_BETWEEN_STEERS == 0:
            self.model.eval()
            state.controller.observe_held_out(self.task.held_out_kl())
            self.model.train()

    def evaluate(self) -> None:
        """On the held-out examples: steer the rate, and keep the weights if they are the best."""
        state, rate = self.state, self.config.rate
        nll, kl = self.task.held_out_losses()
        per_token = (nll + kl) / self.task.held_out_tokens
        entry = Evaluation(state.step, state.progress, self.budget.spent, state.recent_loss, per_token, nll + kl)
        if self.task.has_kl:
            entry.reconstruction_loss, entry.kl, entry.kl_weight = nll, kl, self.kl_weight
            entry.loss = nll + self.config.kl_weight * kl
        if self._follows_a_rate:
            state.controller.observe_held_out(kl)
            # The KL weight is the price of a nat of latent, so this is the loss there would be at exactly the rate.
            entry.loss = nll + rate + self.kl_weight * (kl - rate)
            entry.comparable = state.progress >= SETTLED and abs(kl / rate - 1) <= RATE_TOLERANCE
        state.history.append(entry)
        self.accelerator.log(
            {name: value for name, value in vars(entry).items() if isinstance(value, float)}, state.step
        )
        if not math.isfinite(entry.loss):
            return
        # Until some evaluation is at the asked rate, the latest stands in.
        best = state.best
        if not (best and best.comparable and self.config.keep == "best") or (
            entry.comparable and entry.loss < best.loss
        ):
            state.best, self.best_weights = entry, self._trained_weights()
        self.task.review(state)

    def _trained_weights(self) -> dict[str, Tensor]:
        weights = self.model.named_parameters()
        return {name: weight.detach().cpu().clone() for name, weight in weights if weight.requires_grad}

    def state_dict(self) -> dict[str, Tensor]:
        tensors = {f"model/{name}": weight for name, weight in self._trained_weights().items()}
        tensors |= {f"best/{name}": weight for name, weight in self.best_weights.items()}
        for number, optimizer in enumerate(self.optimizers):
            for index, moments in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer{number}/{index}/{name}": value.cpu() for name, value in moments.items()}
        return tensors

    def load_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.state, self.best_weights = checkpoint.trainer_state(), checkpoint.under("best/")
        self.model.load_state_dict(checkpoint.under("model/"), strict=False)
        for number, optimizer in enumerate(self.optimizers):
            moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, value in checkpoint.under(f"optimizer{number}/").items():
                index, name = key.split("/")
                moments[int(index)][name] = value
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})

    def _agreed(self, by_clock: float, stop: int) -> tuple[float, int]:
        """The first process's clock, and a signal to any process."""
        if self.accelerator.num_processes == 1:
            return by_clock, stop
        everyone = self.accelerator.gather(torch.tensor([[by_clock, stop]], device=self.accelerator.device))
        return everyone[0, 0].item(), int(everyone[:, 1].max())

    def _status(self) -> str:
        state = self.state
        status = f"step {state.step}  loss {state.recent_loss or math.nan:.2f}"
        if state.history:
            status += f"  held-out {state.history[-1].held_out_loss_per_token:.2f}"
        return status + (f"  KL {state.controller.expected_kl:.1f}" if self.task.has_kl else "")


def compute_gradients(
    accelerator: Accelerator,
    model: NativeModel,
    groups: list[np.ndarray],
    tokens: int,
    loss: Callable[[np.ndarray], Loss],
) -> tuple[float, float]:
    """Leave in each weight the gradient of the loss per token over all groups, whatever the number of processes.

    Returns the summed NLL and KL.
    """
    sums = torch.zeros(2, device=model.device)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    for weight in trained:  # dense, for the sparse gradients of the tables to be added to
        weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad.zero_()
    for group in groups:
        if len(rows := group[accelerator.process_index :: accelerator.num_processes]):
            # On the model's device, which need not be the one that Accelerate would choose.
            with torch.autocast(model.device.type, torch.bfloat16, enabled=accelerator.mixed_precision == "bf16"):
                total, nll, kl = loss(rows)
            sums[0] += nll
            sums[1] += kl
            accelerator.backward(total / tokens)

    if accelerator.num_processes > 1:
        # One sum a step. Unlike DistributedDataParallel, it lets a process sit out a group that is too small to share.
        parts = [sums, *(weight.grad for weight in trained)]
        reduced = accelerator.reduce(torch.cat([part.flatten() for part in parts]), "sum")
        for part, summed in zip(parts, reduced.split([part.numel() for part in parts]), strict=True):
            part.copy_(summed.view_as(part))
    return sums[0].item(), sums[1].item()


@contextmanager
def sparse_tables(model: nn.Module) -> Iterator[None]:
    """Or each use of an embedding table would fill a gradient as large as the table.

    That costs a GPU little, and MPS lacks some operations on sparse tensors.
    """
    tables = [module for module in model.modules() if isinstance(module, nn.Embedding) and not module.sparse]
    tables = [table for table in tables if table.weight.is_cpu]
    for table in tables:
        table.sparse = True
    try:
        yield
    finally:
        for table in tables:
            table.sparse = False
        model.zero_grad()


class Stopped(KeyboardInterrupt):
    """A signal ended the run."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(message)
        self.signal_number = signal_number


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
