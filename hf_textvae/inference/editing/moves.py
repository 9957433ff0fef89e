"""Candidates from moves of the latent. They suit a value, such as an intent, that the whole sentence carries."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...data.dataset import Batch, Examples
from ...modeling.processing import Processor
from ...modeling.vae import TextVAEModel
from ..decoding import generation_kwargs, to_texts
from ..latent.attributes import STRIDE, Attribute

BEAMS = 6  # every one is a candidate
PULLS = (3.0, 1.5, 0.0)  # towards the source's words, in nats; twice as much again towards their order


@dataclass
class KeepWording:
    """A logits processor that favours the source's unused tokens, so that only what the move rules out changes."""

    source: Batch
    eos_id: int
    pull: float

    def __call__(self, written: Tensor, scores: Tensor) -> Tensor:
        inputs = torch.arange(len(self.source.targets), device=scores.device)
        return self.for_inputs(written, scores.clone(), inputs.repeat_interleave(len(scores) // len(inputs)))

    def for_inputs(self, written: Tensor, scores: Tensor, inputs: Tensor) -> Tensor:
        """In place, for a search that drops rows: `inputs` names the source of each."""
        following = self.source.targets[inputs].clamp(min=0)
        unused = (following[:, :, None] != written[:, None, 1:]).all(2) & (self.source.targets[inputs] >= 0)
        comes_next = self.source.input_ids[inputs] == written[:, -1:]
        bonus = self.pull * unused * (2 * comes_next + (following != self.eos_id))
        return scores.scatter_reduce_(1, following, scores.gather(1, following) + bonus.to(scores), "amax")


@dataclass
class Climb:
    """Latents on their way up the probe's slope."""

    model: TextVAEModel
    processor: Processor
    attribute: Attribute
    examples: Examples
    latents: Tensor
    wanted: np.ndarray
    move: float = 0.0

    def advance(self, strides: int) -> None:
        for _ in range(strides):
            uphill = self.attribute.uphill(self.latents, torch.from_numpy(self.wanted))
            self.latents = self.latents + STRIDE * self.attribute.radius * uphill
        self.move += strides * STRIDE

    def write(self, rows: np.ndarray) -> list[tuple[int, str]]:
        batch, texts = self.examples.batch(rows, self.model.device), self.examples.texts
        limit = int(min(1.25 * texts.lengths[rows].max() + 6, self.model.backend.max_new_tokens))
        options = generation_kwargs(BEAMS, num_return_sequences=BEAMS, max_new_tokens=limit, length_penalty=0.0)
        found: list[tuple[int, str]] = []
        for pull in PULLS:
            steering = [KeepWording(batch, texts.eos_id, pull)] if pull else []
            written = self.model.generate(latents=self.latents[rows], logits_processor=steering, **options)
            found += zip(rows.repeat(BEAMS).tolist(), to_texts(self.processor, written), strict=True)
        return found
