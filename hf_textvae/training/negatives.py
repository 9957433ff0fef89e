"""The tokens that a sampled loss scores in place of the whole vocabulary."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

SAMPLED_UNTIL = 0.9  # the last steps use the full softmax, which is what the model is judged by
FLATTENING = 0.6  # a token's share of the probability varies with the context, and the more so the rarer it is


@dataclass
class Negatives:
    chances: Tensor  # [vocabulary]; of each token to be scored when it is not a target
    contrastive: bool = False  # tell targets from these one by one, with no softmax

    @classmethod
    def of(cls, probabilities: Tensor, count: int, contrastive: bool = False) -> Self:
        """About `count` tokens a draw, mostly those that hold the probability: missing one of them costs the most."""
        weights = probabilities.float().clamp(min=1e-12) ** FLATTENING
        chances = weights / weights.sum()
        for _ in range(20):  # what the sure tokens cannot use goes to the rest
            chances = (chances * count / chances.sum()).clamp(max=1)
        return cls(chances, contrastive)

    def draw(self, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The tokens to score, the targets' places among them, and the log of how many tokens each stands for."""
        chances = self.chances.index_fill(0, targets, 1)
        scored = _each_by_chance(chances)
        return scored, torch.searchsorted(scored, targets), -chances[scored].log()

    def noise(self) -> Tensor:
        """A draw that takes no notice of the targets."""
        return _each_by_chance(self.chances)


def _each_by_chance(chances: Tensor) -> Tensor:
    return (torch.rand_like(chances) < chances).nonzero().flatten()
