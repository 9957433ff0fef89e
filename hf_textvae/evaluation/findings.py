"""The result of an evaluation."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass
class Findings:
    """`figures` holds numbers and words of our own. The other fields quote the data, and serve the report."""

    figures: dict[str, Any]
    texts: list[str] = field(default_factory=list)
    labels: list[str | None] = field(default_factory=list)
    means: np.ndarray | None = None
    reconstructions: list[tuple[str, str]] = field(default_factory=list)
    samples: list[str] = field(default_factory=list)
    captions: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Effort:
    """How much work an evaluation does."""

    samples: int = 16  # importance samples a text
    reconstructions: int = 2000
    drawn_texts: int = 500
    num_beams: int = 5
    seed: int = 0
