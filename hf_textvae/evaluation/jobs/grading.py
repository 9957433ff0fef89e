"""Good, fair or poor, allowing for sampling error."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

MIN_ITEMS = 8
RESAMPLES = 200
PLAUSIBLE = 0.1  # a grade that so many of the resamples get cannot be ruled out
NO_TIME = "Not measured, for want of time. The evaluate command measures it."


class Grade(IntEnum):
    POOR = 0
    FAIR = 1
    GOOD = 2


class Scale(NamedTuple):
    """`poor` may lie on either side of `good`. What is at `poor` itself is still fair."""

    poor: float
    good: float

    def __call__(self, value: float) -> Grade:
        share = (value - self.poor) / (self.good - self.poor)
        return Grade(int(share >= 0) + int(share >= 1))


class Example(NamedTuple):
    given: str | None
    written: str


@dataclass
class Job:
    """All but `examples` is numbers and words of our own, which a card may hold."""

    summary: str  # one plain sentence
    measure: str | None = None  # what the scores are
    score: float | None = None
    baseline: str | None = None
    baseline_score: float | None = None
    grade: Grade | None = None
    count: int = 0  # of the texts or sources that it was tried on
    too_few: bool = False  # which is why it has no grade
    flaws: dict[str, float] = field(default_factory=dict)  # the share of outputs with each, beyond real texts' share
    examples: list[Example] = field(default_factory=list)

    def graded(self, grade_of: Callable[[np.ndarray], Grade], *caps: Grade | None) -> Self:
        """`grade_of` takes some of the `count` rows. `caps` are grades from other evidence."""
        grades = [settled_grade(grade_of, self.count), *caps]
        self.too_few = None in grades and Grade.POOR not in grades
        self.grade = None if self.too_few else min(grade for grade in grades if grade is not None)
        return self

    def record(self) -> dict[str, object]:
        own = {name: value for name, value in vars(self).items() if name != "examples"}
        return own | {"grade": None if self.grade is None else self.grade.name.lower()}


def settled_grade(grade_of: Callable[[np.ndarray], Grade], count: int) -> Grade | None:
    """That of all the rows, unless other draws of as many could well be poor and could well be good."""
    if count < MIN_ITEMS:
        return None
    draws = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
    shares = np.bincount(list(map(grade_of, draws)), minlength=len(Grade)) / RESAMPLES
    return None if min(shares[Grade.POOR], shares[Grade.GOOD]) >= PLAUSIBLE else grade_of(np.arange(count))


def gain(score: float, baseline: float, best: float = 100.0) -> float:
    """As a share of the baseline's score or, where that is nearly the best, of what it leaves to gain."""
    return (score - baseline) / max(min(baseline, best - baseline), best / 100)


def in_100(share: float) -> str:
    return f"{100 * share:.0f} in 100"


def typical(scores: np.ndarray) -> list[int]:
    """The rows at the upper quartile, the median and the lower quartile."""
    order = np.argsort(scores, kind="stable")
    return list(dict.fromkeys(int(order[len(order) * quarter // 4]) for quarter in (3, 2, 1)))
