"""Texts taken once through a frozen encoder: a vector each for a VAE, a vector for each token for a captioner."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ..data.batching import length_groups
from ..data.tokens import ArrayRows, StateRows, TokenRows
from ..progress import Progress
from .feature_cache import FeatureCache, scratch_array

TOKENS_A_FILE = 2048
FILES_BEFORE_ESTIMATE = 3


@torch.no_grad()
def _compute(model: Any, tokens: torch.Tensor, pooled: bool) -> np.ndarray:
    mask = model.readable(tokens := tokens.to(model.device), None)
    features = model.text_features(tokens, mask) if pooled else model.read_text(tokens, mask).last_hidden_state[mask]
    return features.float().cpu().numpy()


def prepare_texts(
    model: Any, texts: TokenRows, cache: FeatureCache, on_estimate: Callable[[float], None]
) -> ArrayRows | StateRows:
    """`on_estimate` is told early how many more seconds this will take, and may raise."""
    pooled = model.config.model_type == "textvae"
    sizes = np.ones(len(texts), np.int64) if pooled else texts.lengths
    channels = model.to_posterior.in_features if pooled else model.config.encoder.hidden_size
    array, starts = scratch_array(int(sizes.sum()), channels), np.zeros(len(texts), np.int64)
    filled, paces = 0, []
    with Progress("Reading texts", texts.lengths.sum()) as progress:
        for rows in length_groups(texts.lengths, TOKENS_A_FILE):
            tokens = texts.padded(rows)
            file = cache.file_for(np.append(tokens.shape, tokens.numpy()))
            if (features := cache.load(file)) is None:
                started = time.monotonic()
                cache.store(file, features := _compute(model, tokens, pooled))
                paces.append((time.monotonic() - started) / tokens.numel())
                if len(paces) == FILES_BEFORE_ESTIMATE:
                    on_estimate(min(paces) * (progress.total - progress.done - tokens.numel()))
            starts[rows] = filled + sizes[rows].cumsum() - sizes[rows]
            array[filled : filled + len(features)] = features
            filled += len(features)
            progress.advance(texts.lengths[rows].sum())
    return ArrayRows("features", array, starts) if pooled else StateRows(array, starts, sizes)
