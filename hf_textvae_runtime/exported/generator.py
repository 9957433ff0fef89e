"""The numbers of torch's generator for the CPU, so that a seed gives an exported model the same texts."""

from typing import Any

import numpy as np

from ..arguments import check_seed

BLOCK = 16  # normal numbers that torch makes at once


class Generator:
    """A `RandomSource`. Like torch's it is a Mersenne Twister, whose words become numbers in the same ways."""

    def __init__(self, seed: int | None = None) -> None:
        self._twister = np.random.RandomState(seed)
        self._spare: list[float] = []  # normal numbers come in pairs

    def _words(self, count: int) -> np.ndarray:
        return self._twister.randint(0, 2**32, count, np.uint32)

    def _doubles(self, count: int) -> np.ndarray:
        high, low = self._words(2 * count).astype(np.uint64).reshape(count, 2).T
        return (high << 32 | low) % 2**53 / 2**53

    def uniform(self, count: int) -> np.ndarray:
        return (self._words(count) % 2**24).astype(np.float32) / 2**24

    def normal(self, count: int) -> np.ndarray:
        if count < BLOCK:
            return np.array([self._one_normal() for _ in range(count)], np.float32)
        values = self.uniform(count)
        whole = count - count % BLOCK
        values[:whole] = _normal_blocks(values[:whole])
        if whole < count:
            values[-BLOCK:] = _normal_blocks(self.uniform(BLOCK))
        return values

    def _one_normal(self) -> float:
        if not self._spare:
            turn, height = self._doubles(2)
            self._spare = _box_muller(height, turn).tolist()
        return self._spare.pop(0)

    def choice(self, weights: np.ndarray, count: int) -> np.ndarray:
        if count == 1:  # a race of exponential waits
            return (weights / -np.log1p(-self._doubles(len(weights)))).argmax(keepdims=True)
        ladder = weights.cumsum()
        return np.searchsorted(ladder / ladder[-1], self._doubles(count))


def _box_muller(heights: np.ndarray, turns: np.ndarray) -> np.ndarray:
    angles = 2 * np.pi * turns
    return np.sqrt(-2 * np.log1p(-heights)) * np.stack([np.cos(angles), np.sin(angles)])


def _normal_blocks(uniform: np.ndarray) -> np.ndarray:
    halves = uniform.reshape(-1, 2, BLOCK // 2)
    return _box_muller(halves[:, 0], halves[:, 1]).swapaxes(0, 1).ravel()


def generator_for(seed: Any) -> Generator:
    if isinstance(seed, Generator):
        return seed
    if seed is not None:
        check_seed(seed)
    return Generator(seed)
