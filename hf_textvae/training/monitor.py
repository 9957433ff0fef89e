"""Checks on held-out texts during a run: steering the rate, keeping the best weights, and warning of collapse."""

import math
from typing import Any

import numpy as np
import torch

from ..evaluation.captions import source_gain
from ..evaluation.latent_use import latent_gain
from ..evaluation.verdict import COLLAPSED_GAIN
from ..inference.decoding import decode_latents, decode_sources, sample_texts, search_options, seeded
from ..inference.inputs import most_new_tokens
from ..inference.scoring import mean_losses, posteriors, text_losses
from ..progress import say
from .preparation import Prepared
from .rate import SETTLED
from .state import RunState, trained_weights

CHECK_TOKENS = (2_000, 16_000)
FEWEST_CHECK_TOKENS = 1_200  # however slow the model
CHECK_TOKENS_PER_SECOND = 35  # of the budget, which holds all checks to a few hundredths of it
RATE_TOLERANCE = 0.1
GAIN_TEXTS = 100


def within_tokens(lengths: np.ndarray, tokens: float, groups: np.ndarray | None = None) -> np.ndarray:
    """Random rows, rising, that add up to about `tokens`. Groups stay whole, and there are at least two."""
    owners = np.arange(len(lengths)) if groups is None else np.unique(groups, return_inverse=True)[1]
    order = np.random.default_rng(0).permutation(owners.max() + 1)
    count = max(int((np.bincount(owners, lengths)[order].cumsum() <= tokens).sum()), 2)
    return np.flatnonzero(np.isin(owners, order[:count]))


class Monitor:
    def __init__(self, run: Prepared) -> None:
        self.run = run
        tokens = np.clip(CHECK_TOKENS_PER_SECOND * (run.settings.seconds or math.inf), *CHECK_TOKENS)
        tokens = max(tokens / run.slowdown, FEWEST_CHECK_TOKENS)
        rows = within_tokens(run.held_out.texts.lengths, tokens, run.corpus.held_out.groups)
        self.examples, self.part = run.held_out.select(rows), run.corpus.held_out.where(rows)
        self.notes: tuple[str, ...] = ()
        self._has_warned = False

    def check(self, state: RunState, seconds: float) -> dict[str, Any]:
        """Add an entry to the history, and return it."""
        model, chosen = self.run.model.eval(), self.run.chosen
        reconstruction, kl = mean_losses(model, self.examples)
        entry = {
            "step": state.step,
            "progress": state.progress,
            "seconds": seconds,
            "training_loss_per_token": state.recent_loss,
            "held_out_loss_per_token": (reconstruction + kl) / float(self.examples.texts.lengths.mean()),
            "loss": reconstruction + kl,
            "comparable": True,
        }
        if self.run.settings.task == "vae":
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
        if state.progress >= SETTLED:
            self._warn_of_collapse(kl)
        self.notes = self._example(state.checks)
        model.train()
        return entry

    def steer(self, state: RunState) -> None:
        """Between checks, tell the controller the held-out KL alone, which takes only the encoder."""
        if self.run.settings.task == "vae" and self.run.chosen.kl_schedule == "rate":
            state.controller.observe_held_out(float(posteriors(self.run.model.eval(), self.examples).kl().mean()))
            self.run.model.train()

    def _keep_if_best(self, state: RunState, entry: dict[str, Any]) -> None:
        best = state.best
        # Until some check is at the asked rate, the latest stands in.
        replaceable = best is None or not best["comparable"] or self.run.chosen.keep == "last"
        if math.isfinite(entry["loss"]) and (replaceable or (entry["comparable"] and entry["loss"] < best["loss"])):  # type: ignore[index]
            state.best, state.best_weights = entry, trained_weights(self.run.model)

    def _warn_of_collapse(self, kl: float) -> None:
        model, task = self.run.model, self.run.settings.task
        if self._has_warned or task == "lm":
            return
        rows = within_tokens(np.ones(len(self.examples)), max(GAIN_TEXTS / self.run.slowdown, 20), self.part.groups)
        few = self.examples.select(rows)
        if task == "vae":
            gain, advice = (
                latent_gain(model, few, posteriors(model, few)).mean(),
                f"KL is {kl:.1f}; try --rate {self.run.default_rate:g}",
            )
        else:
            owners = np.unique(self.part.groups[rows], return_inverse=True)[1]
            gain, advice = (
                source_gain(model, few, owners, text_losses(model, few), 0).mean(),
                "check that the texts match their sources",
            )
        if gain < COLLAPSED_GAIN:
            self._has_warned = True
            told = "latent" if task == "vae" else "source"
            say(
                "Warning: the model may be collapsing. "
                f"Swapping {told}s between texts costs only {gain:.1f} nats; {advice}."
            )

    @torch.no_grad()
    def _example(self, number: int) -> tuple[str, ...]:
        """A held-out text and what the model makes of it."""
        model, tokenizer, row = self.run.model, self.run.tokenizer, np.array([number % len(self.examples)])
        one = self.examples.select(row)
        most = int(min(most_new_tokens(model), 40))
        options = search_options(max_new_tokens=min(2 * int(one.texts.lengths[0]), most))
        if self.run.settings.task == "lm":
            with seeded(number):
                return (f"sample: {sample_texts(model, tokenizer, 1, {'max_new_tokens': most})[0]}",)
        if self.run.settings.task == "vae":
            written = decode_latents(model, tokenizer, posteriors(model, one).mean, options)[0]
        else:
            assert one.sources is not None
            written = decode_sources(model, tokenizer, one.sources, options)[0][0].text
        return f" text: {next(self.part.where(row).values('text'))[:200]}", f"model: {written}"
