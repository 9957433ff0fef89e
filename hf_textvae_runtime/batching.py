"""Dividing inputs into batches. Torch and the graphs get the same ones, so a seed gives both the same texts."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

CHUNK_CHARACTERS = 1_000_000
ROWS_AT_ONCE = 256  # beams included
SOURCE_TOKENS_AT_ONCE = 4096
GROUP_TOKENS = 2048  # in a pass over known texts


def chunked_texts[Item](
    items: Iterable[Item], size: int, characters: Callable[[Any], int] = len
) -> Iterator[list[Item]]:
    """Up to `size` items, and fewer if they are long, so that a chunk's memory is bounded."""
    chunk, total = [], 0
    for item in items:
        chunk.append(item)
        total += characters(item)
        if len(chunk) == size or total >= CHUNK_CHARACTERS:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk


def cut_into_groups(order: np.ndarray, lengths: np.ndarray, tokens: int) -> list[np.ndarray]:
    """Cut rows, already in rising order of length, so that no group exceeds `tokens` with its padding.

    A text longer than the budget is a group of its own.
    """
    groups, start = [], 0
    while start < len(order):
        ahead = lengths[order[start : start + max(tokens // max(int(lengths[order[start]]), 1), 1)]]
        size = max(int((ahead * np.arange(1, len(ahead) + 1) <= tokens).sum()), 1)
        groups.append(order[start : start + size])
        start += size
    return groups


def length_groups(lengths: np.ndarray, tokens: int) -> list[np.ndarray]:
    """All rows, shortest first."""
    return cut_into_groups(np.argsort(lengths, kind="stable"), lengths, tokens)


def inputs_at_once(rows_each: int) -> int:
    return max(ROWS_AT_ONCE // rows_each, 1)


def source_groups(lengths: np.ndarray, rows_each: int) -> Iterator[np.ndarray]:
    """Sources of like length, few enough to search at once."""
    size = inputs_at_once(rows_each)
    for group in length_groups(lengths, SOURCE_TOKENS_AT_ONCE):
        for start in range(0, len(group), size):
            yield group[start : start + size]
