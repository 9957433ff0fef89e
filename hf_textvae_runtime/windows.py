"""Texts of any length, in batches of windows that a sentence encoder can read."""

from collections.abc import Iterator

import numpy as np
from tokenizers import Tokenizer

WINDOW_BATCH_TOKENS = 1536


def window_batches(tokenizer: Tokenizer, texts: list[str], pad_id: int) -> Iterator[tuple[np.ndarray, ...]]:
    """The text that each window is of, [windows]; and its tokens and their mask, [windows, longest]."""
    windows = [
        (row, window.ids)
        for row, first in enumerate(tokenizer.encode_batch_fast(texts))
        for window in (first, *first.overflowing)
    ]
    windows.sort(key=lambda window: -len(window[1]))
    start = 0
    while start < len(windows):
        longest = max(len(windows[start][1]), 1)
        batch = windows[start : start + max(WINDOW_BATCH_TOKENS // longest, 1)]
        owners, lengths = np.array([(row, len(ids)) for row, ids in batch], np.int64).T
        mask = np.arange(longest) < lengths[:, None]
        tokens = np.full(mask.shape, pad_id, np.int64)
        tokens[mask] = [token for _, ids in batch for token in ids]
        yield owners, tokens, mask
        start += len(batch)
