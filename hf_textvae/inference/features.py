"""Images and texts made ready for a decoder. A frozen encoder's features are computed once and kept on disk."""

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.batching import length_groups
from ..data.dataset import ArrayRows, StateRows, TokenRows, chunked, chunked_texts
from ..data.feature_cache import FeatureCache, scratch_array
from ..data.holdout import hashes
from ..modeling.captioner import CaptionerModel
from ..modeling.composite import EncoderDecoderBase
from ..modeling.processing import CaptionerProcessor
from ..modeling.vae import TextVAEModel
from ..progress import Progress

IMAGES_AT_ONCE = 8
TOKENS_A_FILE = 2048
SENTENCES_A_FILE = 2048
FILES_BEFORE_ESTIMATE = 3


@torch.no_grad()
def _image_features(model: CaptionerModel, processor: CaptionerProcessor, images: Sequence[Any]) -> np.ndarray:
    pixels = processor.pixel_values(images)
    if not model.config.encoder_is_frozen:
        return pixels.numpy()
    return model.image_features(pixels.to(model.device)).float().cpu().numpy()


def prepare_images(
    model: CaptionerModel,
    processor: CaptionerProcessor,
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
            for row, values in zip(rows, _image_features(model, processor, [images[row] for row in rows]), strict=True):
                put(row, values)
                if cache:
                    cache.store(files[row], values)
            progress.advance(len(rows))
            quickest = min(quickest, (time.monotonic() - started) / len(rows))
            if on_estimate and number == 2:
                on_estimate(quickest * (len(missing) - progress.done))
    assert array is not None
    return ArrayRows("features" if model.config.encoder_is_frozen else "pixel_values", array, np.arange(len(images)))


def image_sources(
    model: CaptionerModel,
    processor: CaptionerProcessor,
    paths: list[str],
    cache_dir: str | Path | None,
    on_estimate: Callable[[float], None] | None = None,
) -> ArrayRows:
    """A row for each path. One that repeats is prepared once."""
    distinct, index = np.unique(np.array(paths, object), return_inverse=True)  # keeps each a `PackedPicture`
    cache = FeatureCache(cache_dir, model, processor) if model.config.encoder_is_frozen else None
    return prepare_images(model, processor, distinct.tolist(), cache, on_estimate).select(index)


@torch.no_grad()
def _text_features(model: EncoderDecoderBase, tokens: Tensor) -> np.ndarray:
    return model.text_features(tokens.to(model.device)).float().cpu().numpy()


def prepare_texts(
    model: EncoderDecoderBase, texts: TokenRows, cache: FeatureCache, on_estimate: Callable[[float], None]
) -> ArrayRows | StateRows:
    """`on_estimate` is told early how many more seconds this will take, and may raise."""
    sizes = np.ones(len(texts), np.int64) if model.pools_text else texts.lengths
    array, starts = np.zeros(0), np.zeros(len(texts), np.int64)
    filled, paces = 0, []
    with Progress("Reading texts", texts.lengths.sum()) as progress:
        for rows in length_groups(texts.lengths, TOKENS_A_FILE):
            tokens = texts.padded(rows)
            file = cache.file_for(np.append(tokens.shape, tokens.numpy()))
            if (features := cache.load(file)) is None:
                started = time.monotonic()
                cache.store(file, features := _text_features(model, tokens))
                paces.append((time.monotonic() - started) / tokens.numel())
                if len(paces) == FILES_BEFORE_ESTIMATE:
                    on_estimate(min(paces) * (progress.total - progress.done - tokens.numel()))
            starts[rows] = filled + sizes[rows].cumsum() - sizes[rows]
            array = array if filled else scratch_array(int(sizes.sum()), features.shape[1])
            array[filled : filled + len(features)] = features
            filled += len(features)
            progress.advance(texts.lengths[rows].sum())
    return ArrayRows("features", array, starts) if model.pools_text else StateRows(array, starts, sizes)


def sentence_features(
    model: TextVAEModel,
    texts: Iterable[str],
    count: int,
    cache: FeatureCache | None = None,
    on_estimate: Callable[[float], None] | None = None,
) -> ArrayRows:
    """The sentence encoder's vector of each of `count` texts. With a cache they are held in a temporary file."""
    shape = (count, model.sentence_encoder.config.hidden_size)
    array, paces = scratch_array(*shape) if cache else np.empty(shape, np.float32), []
    with Progress("Reading texts", count) as progress:
        for chunk in chunked_texts(texts, SENTENCES_A_FILE):
            file = cache and cache.file_for(hashes(chunk))
            if (vectors := cache.load(file) if cache and file else None) is None:
                started = time.monotonic()
                vectors = model.meaning.sentence_vectors(chunk).cpu().numpy()
                paces.append((time.monotonic() - started) / len(chunk))
                if cache and file:
                    cache.store(file, vectors)
                if on_estimate and len(paces) == FILES_BEFORE_ESTIMATE:
                    on_estimate(min(paces) * (count - progress.done - len(chunk)))
            array[int(progress.done) :][: len(chunk)] = vectors
            progress.advance(len(chunk))
    return ArrayRows("features", array, np.arange(count))
