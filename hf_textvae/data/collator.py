"""Batches for the stock `Trainer`."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..modeling.errors import InputError
from ..modeling.losses import IGNORED


@dataclass
class TextVAECollator:
    """Appends the end token, which the tokenizer leaves off so that prompts can be continued, pads, and adds `labels`.

    Rows are tokenizer outputs, strings, or dicts with a `text`.
    """

    tokenizer: Any

    def __call__(self, rows: list[Any]) -> dict[str, Tensor]:
        labels = pad_sequence([self._tokens(row) for row in rows], batch_first=True, padding_value=IGNORED)
        padding = labels == IGNORED
        input_ids = labels.masked_fill(padding, self.tokenizer.pad_token_id)
        return {"input_ids": input_ids, "attention_mask": (~padding).long(), "labels": labels}

    def _tokens(self, row: Any) -> Tensor:
        if isinstance(row, str):
            row = self.tokenizer(row)
        elif "input_ids" not in row:
            if "text" not in row:
                raise InputError(
                    f"A row needs `input_ids` or `text`; this one has {list(row)}. Tokenize the data first."
                )
            row = self.tokenizer(row["text"])
        ends = (self.tokenizer.pad_token_id, self.tokenizer.eos_token_id)
        return torch.tensor([*(token for token in map(int, row["input_ids"]) if token not in ends), ends[1]])
