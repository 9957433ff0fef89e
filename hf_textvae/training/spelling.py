"""Tokens that are spelt alike learn from each other, so that a rare word needs fewer examples of its own."""

from collections import Counter
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

PIECE_LENGTHS = (3, 4, 5)  # characters, with a token's two ends counted
MAX_WORD_LENGTH = 32  # characters; a longer token is an address, or a sentence in a script with no spaces
PIECES_PER_TOKEN = 4  # of the vocabulary, which bounds the optimiser's memory; English needs under three
DAMPING = 0.75  # between a mean of a token's pieces, and a sum that keeps the variance of unrelated ones


def shared_pieces(tokens: list[str]) -> list[list[int]]:
    """For each token, the numbers of the runs of characters that it has in common with some other."""
    counts = Counter(run for token in tokens for run in _runs(token))
    commonest = counts.most_common(PIECES_PER_TOKEN * len(tokens))
    numbers = {run: number for number, run in enumerate(sorted(run for run, count in commonest if count > 1))}
    return [sorted(numbers[run] for run in _runs(token) if run in numbers) for token in tokens]


def _runs(token: str) -> list[str]:
    """Each once, and in an order that is the same in every process."""
    marked = f"\n{token}\n" if len(token) <= MAX_WORD_LENGTH else ""
    return sorted({marked[start : start + size] for size in PIECE_LENGTHS for start in range(len(marked) - size + 1)})


class _SparseRows:
    """A sparse matrix, given as each row's (column, value) pairs. `embedding_bag` multiplies it on any device."""

    def __init__(self, rows: list[list[tuple[int, float]]], like: Tensor) -> None:
        self.columns = like.new_tensor([column for row in rows for column, _ in row], dtype=torch.long)
        self.values = like.new_tensor([value for row in rows for _, value in row])
        self.starts = like.new_tensor([0, *accumulate(map(len, rows))][:-1], dtype=torch.long)

    def __matmul__(self, dense: Tensor) -> Tensor:
        return F.embedding_bag(self.columns, dense, self.starts, mode="sum", per_sample_weights=self.values)


class SpellingAdam(torch.optim.Adam):
    """Trains a table as if each row were its own vector plus those of its pieces (Bojanowski et al. 2017).

    The pieces' steps go straight into the table, so the model has no more weights and costs no more to run.
    """

    def __init__(self, table: Tensor, pieces: list[list[int]], lr: float, betas: tuple[float, float]) -> None:
        by_token = [[(piece, len(own) ** -DAMPING) for piece in own] for own in pieces]
        by_piece: list[list[tuple[int, float]]] = [[] for _ in set().union(*pieces)]
        for token, own in enumerate(by_token):
            for piece, share in own:
                by_piece[piece].append((token, share))
        self.table, self.moves = table, table.new_zeros(len(by_piece), table.shape[1])
        self.to_tokens, self.to_pieces = _SparseRows(by_token, table), _SparseRows(by_piece, table)
        super().__init__([self.moves], lr, betas, fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        assert self.table.grad is not None
        self.moves.zero_().grad = self.to_pieces @ self.table.grad
        super().step()
        self.table += self.to_tokens @ self.moves
