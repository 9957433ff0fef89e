"""A text model and its corpus, as the loop sees them."""

import math

import numpy as np
import torch
from accelerate import Accelerator

from ..data.batching import plan_epoch
from ..data.holdout import within_tokens
from ..evaluation.captions import source_gain
from ..evaluation.latent_use import latent_gain
from ..evaluation.verdict import COLLAPSED_GAIN
from ..inference.decoding import decode_latents, decode_sources, generator_for, sample_texts, search_options
from ..inference.inputs import most_new_tokens
from ..inference.scoring import mean_losses, posteriors, text_losses
from ..progress import say
from .lesson import Lesson
from .negatives import Negatives
from .objective import StepTotals, accumulate_gradients
from .optimizer import ADAM_BETAS
from .preparation import Prepared
from .rate import SETTLED
from .spelling import SpellingAdam, shared_pieces
from .warm_start import expected_tokens

GROUPS_PER_STEP = 3
SAMPLED_UNTIL = 0.9  # the last steps use the full softmax, which is what the model is judged by
CHECK_TOKENS = (2_000, 16_000)
FEWEST_CHECK_TOKENS = 1_200  # however slow the model
CHECK_TOKENS_PER_SECOND = 35  # of the budget, which holds all checks to a few hundredths of it
GAIN_TEXTS = 100


class TextLesson(Lesson):
    def __init__(self, run: Prepared) -> None:
        super().__init__(run.settings, run.chosen, run.model, has_kl=run.settings.task == "vae")
        self.run, chosen = run, run.chosen
        tokens = np.clip(CHECK_TOKENS_PER_SECOND * (run.settings.seconds or math.inf), *CHECK_TOKENS)
        tokens = max(tokens / run.slowdown, FEWEST_CHECK_TOKENS)
        rows = within_tokens(run.held_out.texts.lengths, tokens, run.corpus.held_out.groups)
        self.examples, self.part = run.held_out.select(rows), run.corpus.held_out.where(rows)
        self.held_out_tokens = float(self.examples.texts.lengths.mean())
        self._groups = GROUPS_PER_STEP
        if run.slowdown > 1:  # a large decoder's multiplies are slow on few rows
            self._groups, self.most_checks = GROUPS_PER_STEP - 1, self.most_checks // 2
        self._has_warned = False
        self.negatives, contrastive = None, chosen.negatives_loss == "nce"
        if chosen.negatives and (contrastive or chosen.negatives < len(run.tokenizer)):
            self.negatives = Negatives.of(expected_tokens(run.model, run.train.texts), chosen.negatives, contrastive)

    def optimizers(self) -> list[torch.optim.Optimizer]:
        optimizers, rate = super().optimizers(), self.run.chosen.spelling_learning_rate
        if rate:
            table = self.model.get_output_embeddings().weight
            tokens = self.run.tokenizer.convert_ids_to_tokens(list(range(len(table))))
            pieces = shared_pieces([token or "" for token in tokens])  # a resized table may have rows to spare
            optimizers.append(SpellingAdam(table, pieces, rate, ADAM_BETAS))
        return optimizers

    def plan(self, epoch: int) -> list[list[np.ndarray]]:
        return plan_epoch(self.run.train, self.run.chosen.batch_tokens, self._groups, self.settings.seed, epoch)

    def accumulate(self, accelerator: Accelerator, groups: list[np.ndarray], progress: float) -> StepTotals:
        negatives, smoothing = self.negatives if progress < SAMPLED_UNTIL else None, self.run.chosen.label_smoothing
        return accumulate_gradients(accelerator, self.model, self.run.train, groups, smoothing, negatives)

    def held_out_losses(self) -> tuple[float, float]:
        return mean_losses(self.model, self.examples)

    def held_out_kl(self) -> float:
        return float(posteriors(self.model, self.examples).kl().mean())

    def review(self, check: int, progress: float, kl: float) -> None:
        if progress >= SETTLED:
            self._warn_of_collapse(kl)
        self.notes = self._example(check)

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
            options = {"max_new_tokens": most, "generator": generator_for(number)}
            return (f"sample: {sample_texts(model, tokenizer, 1, options)[0]}",)
        if self.run.settings.task == "vae":
            written = decode_latents(model, tokenizer, posteriors(model, one).mean, options)[0]
        else:
            assert one.sources is not None
            written = decode_sources(model, tokenizer, one.sources, options)[0][0].text
        return f" text: {next(self.part.where(row).values('text'))[:200]}", f"model: {written}"
