"""Checking how callers ask for texts to be written."""

import math
from typing import Any

import numpy as np

from .errors import InputError

MAX_BEAMS = 256
MAX_COUNT = 100_000  # of steps along a path, importance samples, new tokens and the like
MAX_SAMPLES = 10_000_000
MAX_LENGTH_PENALTY = 5
MIN_TEMPERATURE = 1e-6  # below it, sampling is greedy search but for overflow


def check_seed(seed: Any) -> None:
    if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**32):
        raise InputError(f"`seed` is {seed!r}; give a whole number from 0 to {2**32 - 1}.")


def check_count(name: str, value: Any, minimum: int = 1, maximum: int = MAX_COUNT) -> None:
    if not isinstance(value, int | np.integer) or value < minimum:
        raise InputError(f"`{name}` is {value!r}; give a whole number of at least {minimum}.")
    if value > maximum:
        raise InputError(f"`{name}` is {value:,}, over the limit of {maximum:,}.")


def generation_kwargs(num_beams: int = 1, temperature: float = 0.0, **more: Any) -> dict[str, Any]:
    """Arguments for `generate`: greedy or beam search at temperature 0, sampling above it."""
    check_count("num_beams", num_beams, maximum=MAX_BEAMS)
    if not 0 <= temperature < math.inf:
        raise InputError(
            f"`temperature` is {temperature}; give a number above 0 to sample, or 0 for the likeliest words."
        )
    more = {name: value for name, value in more.items() if value is not None}
    check_count("max_new_tokens", more.get("max_new_tokens", 1))
    check_count("no_repeat_ngram_size", more.get("no_repeat_ngram_size", 0), minimum=0)
    if not abs(more.get("length_penalty", 0)) <= MAX_LENGTH_PENALTY:
        limit = MAX_LENGTH_PENALTY
        raise InputError(f"`length_penalty` is {more['length_penalty']}; give a number from -{limit} to {limit}.")
    samples = temperature >= MIN_TEMPERATURE
    sampling = {"do_sample": True, "temperature": float(temperature)} if samples else {"do_sample": False}
    return {"num_beams": num_beams, **sampling, **more}


def tokens_to_rewrite(lengths: np.ndarray, usual: int) -> int:
    """A token limit under which no text's reconstruction has to be cut short."""
    return int(max(usual, 1.25 * lengths.max(initial=0) + 2))
