"""What the search and the prior ask of torch: scores that stay on their device, and a generator's numbers."""

from dataclasses import dataclass

import numpy as np
import torch

from hf_textvae_runtime.search import Places, Scorer

from .search_options import GenerateOptions
from .steppers import Stepper

GROUPED_FROM = 2**16  # scores; of fewer, `topk` is quicker


class TorchScorer(Scorer):
    def __init__(self, stepper: Stepper, options: GenerateOptions) -> None:
        self.stepper, self.masks, self.steering = stepper, options.masks, options.steering
        self.scores = stepper.first_logits.float()
        self.vocab_size, self.may_raise_scores = self.scores.shape[1], bool(options.steering)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.scores.device)

    def advance(self, tokens: np.ndarray, parents: np.ndarray | None, kept: np.ndarray | None) -> None:
        moves = (None if rows is None else self._tensor(rows) for rows in (parents, kept))
        self.scores = self.stepper.step(self._tensor(tokens), *moves).float()

    def repeat(self, times: int) -> None:
        self.scores = self.scores.repeat_interleave(times, 0)

    def normalise(self) -> None:
        torch.log_softmax(self.scores, 1, out=self.scores)

    def forbid(self, places: Places) -> None:
        if self.scores.is_cpu:
            self.scores.numpy()[places] = -np.inf
        else:
            self.scores[self._tensor(places[0]), self._tensor(places[1])] = -torch.inf

    def steer(self, written: np.ndarray, inputs: np.ndarray) -> None:
        for processor in self.masks:
            self.scores = processor(self._tensor(written), self.scores)
        for processor in self.steering:
            owners = inputs.repeat(len(written) // len(inputs))
            self.scores = processor.for_inputs(self._tensor(written), self.scores, self._tensor(owners))

    def to_numpy(self) -> np.ndarray:
        return self.scores.cpu().numpy()

    def argmax(self) -> np.ndarray:
        return super().argmax() if self.scores.is_cpu else self.scores.argmax(1).cpu().numpy()

    def top(self, count: int, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.scores.is_cpu and self.scores.numel() >= GROUPED_FROM:
            return super().top(count, totals)
        sums = self.scores + self._tensor(totals.reshape(-1, 1))
        values, places = sums.reshape(len(totals), -1).topk(count)
        return values.cpu().numpy(), places.cpu().numpy()


@dataclass
class TorchSource:
    """Without a generator it draws from torch's global one for the CPU."""

    generator: torch.Generator | None

    def uniform(self, count: int) -> np.ndarray:
        return torch.rand(count, generator=self.generator, dtype=torch.float32, device="cpu").numpy()

    def normal(self, count: int) -> np.ndarray:
        return torch.randn(count, generator=self.generator, dtype=torch.float32, device="cpu").numpy()

    def choice(self, weights: np.ndarray, count: int) -> np.ndarray:
        return torch.multinomial(torch.from_numpy(weights), count, True, generator=self.generator).numpy()
