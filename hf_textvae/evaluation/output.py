"""What an evaluation is asked for, and what it gives."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .jobs.grading import Example


@dataclass(frozen=True)
class EvalConfig:
    """How much work an evaluation does."""

    samples: int = 16  # importance samples a text
    reconstructions: int = 2000
    drawn_texts: int = 500
    tried_texts: int = 400  # for the jobs that read new texts
    paraphrased_texts: int = 40
    num_beams: int | None = None  # by default the model's own
    seed: int = 0
    deadline: float = math.inf  # of `time.monotonic`; after it only the main job is tried


@dataclass
class EvalOutput:
    """`figures` holds numbers and words of our own. The other fields quote the data."""

    figures: dict[str, Any]
    texts: list[str] = field(default_factory=list)
    labels: list[str | None] = field(default_factory=list)
    means: np.ndarray | None = None
    reconstructions: list[tuple[str, str]] = field(default_factory=list)
    samples: list[str] = field(default_factory=list)
    captions: list[dict[str, Any]] = field(default_factory=list)
    nats: np.ndarray | None = None  # of each text, by the model's best account of it that has no source
    examples: list[Example] = field(default_factory=list)  # typical of the main job
