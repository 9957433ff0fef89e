"""A frozen sentence encoder's vectors, from strings or from the decoder's tokens."""

import zlib
from functools import cached_property

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedModel

from .kernels import packed_linears
from .layers import masked_mean

WINDOW = 256  # tokens; sentence encoders are not trained on more
WINDOW_BATCH_TOKENS = 1536


class StoredTokenizer(nn.Module):
    """Saved with the weights, so that the model needs only `input_ids`, whatever loads or saves it."""

    content: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("content", torch.empty(size, dtype=torch.uint8))

    @staticmethod
    def pack(tokenizer: Tokenizer) -> Tensor:
        return torch.frombuffer(bytearray(zlib.compress(tokenizer.to_str().encode())), dtype=torch.uint8)

    @cached_property
    def backend(self) -> Tokenizer:
        tokenizer = Tokenizer.from_buffer(zlib.decompress(self.content.cpu().numpy().tobytes()))
        tokenizer.encode_special_tokens = True  # one that is typed in a text is text
        return tokenizer


def in_windows(tokenizer: Tokenizer, positions: int) -> Tokenizer:
    """A copy that divides a long text into windows which the encoder can read."""
    windowed = Tokenizer.from_str(tokenizer.to_str())
    windowed.no_padding()
    windowed.enable_truncation(min(positions, WINDOW))
    return windowed


@torch.no_grad()
def sentence_vectors(encoder: PreTrainedModel, tokenizer: Tokenizer, texts: list[str]) -> Tensor:
    """Unit vectors, [texts, width]: the mean state of all tokens, however many windows they take."""
    windows = [
        (row, window.ids)
        for row, first in enumerate(tokenizer.encode_batch_fast(texts))
        for window in (first, *first.overflowing)
    ]
    windows.sort(key=lambda window: -len(window[1]))
    sums, start = torch.zeros(len(texts), encoder.config.hidden_size, device=encoder.device), 0
    while start < len(windows):
        longest = max(len(windows[start][1]), 1)
        batch = windows[start : start + max(WINDOW_BATCH_TOKENS // longest, 1)]
        tokens = np.full((len(batch), longest), encoder.config.pad_token_id or 0)
        for place, (_, ids) in zip(tokens, batch, strict=True):
            place[: len(ids)] = ids
        rows, lengths = torch.tensor([(row, len(ids)) for row, ids in batch], device=sums.device).T
        mask = torch.arange(longest, device=sums.device) < lengths[:, None]
        with packed_linears(tokens.size, sums.device):
            states = encoder(input_ids=torch.from_numpy(tokens).to(sums.device), attention_mask=mask).last_hidden_state
        sums.index_add_(0, rows, masked_mean(states.float(), mask) * lengths[:, None])
        start += len(batch)
    return F.normalize(sums, dim=1)
