"""Images made ready for a captioner. A frozen encoder's features are computed once and kept on disk."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from ..data.tokens import ArrayRows, chunked
from ..progress import Progress
from .feature_cache import FeatureCache, scratch_array

IMAGES_AT_ONCE = 8


@torch.no_grad()
def _compute(model: Any, processor: Any, images: Sequence[Any]) -> np.ndarray:
    pixels = processor.pixel_values(images)
    if not model.config.encoder_is_frozen:
        return pixels.numpy()
    return model.image_features(pixels.to(model.device)).float().cpu().numpy()


def prepare_images(
    model: Any,
    processor: Any,
    images: Sequence[Any],
    cache: FeatureCache | None = None,
    on_estimate: Callable[[float], None] | None = None,
) -> ArrayRows:
    """Features for a frozen encoder, pixels for one that trains, in a memory-mapped temporary file.

    `on_estimate` is told early how many more seconds this will take, and may raise.
    """
    array: np.ndarray | None = None

    def put(row: int, values: np.ndarray) -> None:
        nonlocal array
        if array is None:
            array = scratch_array(len(images), *values.shape)
        array[row] = values

    files = [cache.file_for(image) for image in images] if cache else []
    missing = []
    for row in range(len(images)):
        if cache and (stored := cache.load(files[row])) is not None:
            put(row, stored)
        else:
            missing.append(row)

    quickest = np.inf
    with Progress("Reading images", len(missing)) as progress:
        for number, rows in enumerate(chunked(missing, IMAGES_AT_ONCE)):
            started = time.monotonic()
            for row, values in zip(rows, _compute(model, processor, [images[row] for row in rows]), strict=True):
                put(row, values)
                if cache:
                    cache.store(files[row], values)
            progress.advance(len(rows))
            quickest = min(quickest, (time.monotonic() - started) / len(rows))
            if on_estimate and number == 2:
                on_estimate(quickest * (len(missing) - progress.done))
    assert array is not None
    return ArrayRows("features" if model.config.encoder_is_frozen else "pixel_values", array, np.arange(len(images)))
