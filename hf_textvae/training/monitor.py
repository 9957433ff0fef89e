"""Checks on held-out examples during a run: steering the rate, and keeping the best weights."""

import math
from typing import Any

from .lesson import Lesson
from .rate import SETTLED
from .state import RunState, trained_weights

RATE_TOLERANCE = 0.1


class Monitor:
    def __init__(self, lesson: Lesson) -> None:
        self.lesson = lesson

    def check(self, state: RunState, seconds: float) -> dict[str, Any]:
        """Add an entry to the history, and return it."""
        model, chosen = self.lesson.model.eval(), self.lesson.chosen
        reconstruction, kl = self.lesson.held_out_losses()
        entry = {
            "step": state.step,
            "progress": state.progress,
            "seconds": seconds,
            "training_loss_per_token": state.recent_loss,
            "held_out_loss_per_token": (reconstruction + kl) / self.lesson.held_out_tokens,
            "loss": reconstruction + kl,
            "comparable": True,
        }
        if self.lesson.has_kl:
            entry |= {"reconstruction_loss": reconstruction, "kl": kl, "kl_weight": model.config.kl_weight}
            if chosen.kl_schedule == "rate":
                state.controller.observe_held_out(kl)
                # The KL weight is the price of a nat of code, so this is the loss there would be at exactly the rate.
                entry["loss"] = reconstruction + chosen.rate + model.config.kl_weight * (kl - chosen.rate)
                entry["comparable"] = state.progress >= SETTLED and abs(kl / chosen.rate - 1) <= RATE_TOLERANCE
            else:
                entry["loss"] = reconstruction + chosen.kl_weight * kl
        state.history.append(entry)
        self._keep_if_best(state, entry)
        self.lesson.review(state.checks, state.progress, kl)
        model.train()
        return entry

    def steer(self, state: RunState) -> None:
        """Between checks, tell the controller the held-out KL."""
        if self.lesson.has_kl and self.lesson.chosen.kl_schedule == "rate":
            self.lesson.model.eval()
            state.controller.observe_held_out(self.lesson.held_out_kl())
            self.lesson.model.train()

    def _keep_if_best(self, state: RunState, entry: dict[str, Any]) -> None:
        best = state.best
        # Until some check is at the asked rate, the latest stands in.
        replaceable = best is None or not best["comparable"] or self.lesson.chosen.keep == "last"
        if math.isfinite(entry["loss"]) and (replaceable or (entry["comparable"] and entry["loss"] < best["loss"])):  # type: ignore[index]
            state.best, state.best_weights = entry, trained_weights(self.lesson.model)
