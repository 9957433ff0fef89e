"""Checking what callers ask of a VAE's latent."""

import math
from collections.abc import Callable
from typing import Any

from .errors import InputError


def checked_latents(
    latents: Any, shape: tuple[int, ...], as_array: Callable[[Any], Any], has_values: bool = True
) -> Any:
    """One latent or a batch of them, as a batch. `as_array` makes an array or a tensor. A traced one has no values."""
    sizes = ", ".join(map(str, shape))
    wanted = f"This model takes latents of {math.prod(shape)} numbers, shaped [{sizes}] or [rows, {sizes}]"
    try:
        array = as_array(latents)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{wanted}; got a {type(latents).__name__} that is not such an array.") from error
    if shape not in (array.shape, array.shape[1:]):
        raise InputError(f"{wanted}; got shape {list(array.shape)}. Take them from the same model's `embed`.")
    if has_values and not (abs(array) < math.inf).all():
        raise InputError(f"{wanted}; these hold NaN or infinity.")
    return array.reshape(-1, *shape)


def check_part(part: Any, meaning_size: int) -> None:
    if part not in (None, "meaning", "wording"):
        raise InputError(f"`part` is {part!r}; give 'meaning' or 'wording', or leave it out for both.")
    if part == "meaning":
        require_meaning("`part='meaning'`", meaning_size)


def require_meaning(job: str, meaning_size: int) -> None:
    if not meaning_size:
        raise InputError(
            f"{job} needs a latent with a meaning, and this model's has only wording. "
            "Train one with the default `encoder`."
        )
