"""A frozen sentence encoder's vectors, from strings or from the decoder's tokens."""

import zlib
from functools import cached_property

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedModel

from hf_textvae_runtime.windows import window_batches

from .kernels import packed_linears
from .layers import masked_mean

WINDOW = 256  # tokens; sentence encoders are not trained on more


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


def summed_states(encoder: PreTrainedModel, tokens: Tensor, mask: Tensor) -> Tensor:
    """[windows, width]."""
    states = encoder(input_ids=tokens, attention_mask=mask).last_hidden_state
    return masked_mean(states.float(), mask) * mask.sum(1, keepdim=True)


@torch.no_grad()
def sentence_vectors(encoder: PreTrainedModel, tokenizer: Tokenizer, texts: list[str]) -> Tensor:
    """Unit vectors, [texts, width]: the mean state of all tokens, however many windows they take."""
    sums = torch.zeros(len(texts), encoder.config.hidden_size, device=encoder.device)
    for batch in window_batches(tokenizer, texts, encoder.config.pad_token_id or 0):
        owners, tokens, mask = (torch.from_numpy(part).to(sums.device) for part in batch)
        with packed_linears(tokens.numel(), sums.device):
            sums.index_add_(0, owners, summed_states(encoder, tokens, mask))
    return F.normalize(sums, dim=1)
