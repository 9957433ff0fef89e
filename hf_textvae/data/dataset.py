"""Tokenized texts, and the examples that models are trained and scored on."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Self

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from hf_textvae_runtime.batching import chunked_texts

from ..modeling.losses import IGNORED
from ..modeling.processing import Processor, tokenizer_of


def chunked[Item](items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


@dataclass
class TokenRows:
    """Texts of any length in one flat array. For the decoder, each starts with BOS and lacks its end token."""

    flat: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    eos_id: int
    pad_id: int
    name: str = "input_ids"  # the model's argument

    @classmethod
    def encode(
        cls, texts: Iterable[str], tokenizer: PreTrainedTokenizerFast, name: str = "input_ids", limit: float = math.inf
    ) -> Self:
        """Stops soon after a text of over `limit` tokens, for a caller that will refuse it."""
        backend = tokenizer.backend_tokenizer
        # The wrapper leaves the settings of its last call on the backend. Threads can share it while none changes it.
        if backend.padding or backend.truncation or backend.encode_special_tokens != tokenizer.split_special_tokens:
            backend.no_padding()
            backend.no_truncation()
            backend.encode_special_tokens = tokenizer.split_special_tokens
        kind = np.uint16 if backend.get_vocab_size() <= 2**16 else np.int32
        flat, lengths = [np.empty(0, kind)], [np.empty(0, np.int32)]
        for chunk in chunked_texts(texts, 4096):
            rows = [encoding.ids for encoding in backend.encode_batch_fast(chunk)]
            flat.append(np.fromiter(chain.from_iterable(rows), kind))
            lengths.append(np.fromiter(map(len, rows), np.int32))
            if lengths[-1].max() > limit:
                break
        sizes = np.concatenate(lengths)
        end = tokenizer.eos_token_id  # pads too: a native encoder masks it, but not a padding token that was added
        pad = tokenizer.pad_token_id if end is None else end
        return cls(np.concatenate(flat), sizes.cumsum() - sizes, sizes, end, pad, name)

    def __len__(self) -> int:
        return len(self.lengths)

    def select(self, rows: np.ndarray) -> Self:
        return replace(self, starts=self.starts[rows], lengths=self.lengths[rows])

    def with_ends(self) -> tuple[np.ndarray, np.ndarray]:
        """All texts in a row, each with its end token, and each token's position in its text."""
        sizes = self.lengths + 1
        ends = sizes.cumsum()
        offsets = np.arange(ends[-1]) - np.repeat(ends - sizes, sizes)
        tokens = self.flat.take(np.repeat(self.starts, sizes) + offsets, mode="clip").astype(np.int64)
        tokens[ends - 1] = self.eos_id
        return tokens, offsets

    def padded(self, rows: np.ndarray) -> Tensor:
        """[rows, longest], padded on the right."""
        offsets = np.arange(self.lengths[rows].max())
        tokens = self.flat.take(self.starts[rows, None] + offsets, mode="clip")
        return torch.from_numpy(np.where(offsets < self.lengths[rows, None], tokens, self.pad_id)).long()

    def inputs(self, rows: np.ndarray) -> dict[str, Tensor]:
        return {self.name: self.padded(rows)}


@dataclass
class ArrayRows:
    """Prepared images or pooled texts. Several examples may point at one row of `array`, which may be on disk."""

    name: str  # the model's argument: `features` or `pixel_values`
    array: np.ndarray
    index: np.ndarray

    def __len__(self) -> int:
        return len(self.index)

    @property
    def lengths(self) -> np.ndarray:
        return np.ones(len(self.index), np.int32)

    def select(self, rows: np.ndarray) -> Self:
        return type(self)(self.name, self.array, self.index[rows])

    def inputs(self, rows: np.ndarray) -> dict[str, Tensor]:
        return {self.name: torch.from_numpy(np.asarray(self.array[self.index[rows]]))}


@dataclass
class StateRows:
    """A frozen encoder's states for texts of any length."""

    flat: np.ndarray  # [tokens, channels]
    starts: np.ndarray
    lengths: np.ndarray

    def __len__(self) -> int:
        return len(self.lengths)

    def select(self, rows: np.ndarray) -> Self:
        return type(self)(self.flat, self.starts[rows], self.lengths[rows])

    def inputs(self, rows: np.ndarray) -> dict[str, Tensor]:
        offsets = np.arange(self.lengths[rows].max())
        states = np.asarray(self.flat[(self.starts[rows, None] + offsets).clip(max=len(self.flat) - 1)])
        return {
            "features": torch.from_numpy(states),
            "attention_mask": torch.from_numpy(offsets < self.lengths[rows, None]),
        }


Sources = TokenRows | ArrayRows | StateRows


@dataclass
class Batch:
    input_ids: Tensor  # [batch, length], padded on the right
    targets: Tensor  # the next token at each position, the end token included
    source: dict[str, Tensor]  # what the encoder reads, if that is not `input_ids`


@dataclass
class Examples:
    """Texts to write, and what the encoder reads for each if that is not the same tokens."""

    texts: TokenRows
    sources: Sources | None = None

    @classmethod
    def of(
        cls, texts: Callable[[], Iterable[str]], processor: Processor, limits: tuple[float, float] = (math.inf,) * 2
    ) -> Self:
        """For a VAE or a language model. `texts` is called once for each tokenizer."""
        own = getattr(processor, "encoder_tokenizer", None)
        sources = None if own is None else TokenRows.encode(texts(), own, "encoder_input_ids", limits[1])
        return cls(TokenRows.encode(texts(), tokenizer_of(processor), limit=limits[0]), sources)

    def __len__(self) -> int:
        return len(self.texts)

    def select(self, rows: np.ndarray) -> Self:
        return type(self)(self.texts.select(rows), None if self.sources is None else self.sources.select(rows))

    def fitting(self, text_limit: int, source_limit: int) -> np.ndarray:
        """A mask of the examples that the model has positions for."""
        fits = self.texts.lengths <= text_limit
        return fits if self.sources is None else fits & (self.sources.lengths <= source_limit)

    def batch(self, rows: np.ndarray, device: torch.device) -> Batch:
        input_ids = self.texts.padded(rows)
        targets = input_ids.roll(-1, 1)
        lengths = torch.from_numpy(self.texts.lengths[rows]).long()
        targets[torch.arange(input_ids.shape[1]) >= lengths[:, None]] = IGNORED
        targets[torch.arange(len(rows)), lengths - 1] = self.texts.eos_id
        source = {} if self.sources is None else self.sources.inputs(rows)
        return Batch(input_ids.to(device), targets.to(device), {name: part.to(device) for name, part in source.items()})
