"""The texts that are nearest in meaning to a query. The search is exact, and never holds all their vectors."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

COSINES_AT_ONCE = 2**24
MAX_MATCHES = 10_000_000  # for all queries together


class Match(NamedTuple):
    index: int  # type: ignore[assignment]
    text: str
    similarity: float  # the cosine of the meanings


def nearest(queries: Tensor, chunks: Iterable[Tensor], count: int) -> tuple[Tensor, Tensor]:
    """The highest cosines of unit vectors with each query, and their places in the chunks; both [queries, count]."""
    cosines, places = torch.empty(len(queries), 0), torch.empty(len(queries), 0, dtype=torch.long)
    start = 0
    for chunk in chunks:
        blocks = queries.split(max(COSINES_AT_ONCE // len(chunk), 1))
        best = [(block @ chunk.T).topk(min(count, len(chunk))) for block in blocks]
        cosines = torch.cat([cosines, torch.cat([block.values for block in best])], 1)
        places = torch.cat([places, torch.cat([block.indices for block in best]) + start], 1)
        cosines, ranks = cosines.topk(min(count, cosines.shape[1]))
        places = places.gather(1, ranks)
        start += len(chunk)
    return cosines.clamp(-1, 1), places
