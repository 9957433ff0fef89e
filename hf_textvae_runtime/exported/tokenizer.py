"""A model's tokenizer, without Transformers."""

from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from ..batching import chunked_texts
from ..inputs import check_token_counts


class TextTokenizer:
    def __init__(self, file: Path, pad_id: int, split_special_tokens: bool, max_length: int | None = None) -> None:
        self.backend = Tokenizer.from_buffer(file.read_bytes())
        self.backend.encode_special_tokens = split_special_tokens  # which the file does not keep
        self.pad_id, self.max_length = pad_id, max_length

    def encode(self, texts: list[str]) -> tuple[list[list[int]], np.ndarray]:
        """The tokens of texts that must all fit the model, and how many each has."""
        rows = [one.ids for chunk in chunked_texts(texts, 4096) for one in self.backend.encode_batch_fast(chunk)]
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        if self.max_length is not None:
            check_token_counts(lengths, self.max_length, texts)
        return rows, lengths

    def pad(self, rows: list[list[int]]) -> np.ndarray:
        """[rows, longest], padded on the right."""
        tokens = np.full((len(rows), max(map(len, rows))), self.pad_id, np.int64)
        for place, row in zip(tokens, rows, strict=True):
            place[: len(row)] = row
        return tokens
