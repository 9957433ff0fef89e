"""Batches for the stock `Trainer`."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from hf_textvae_runtime.errors import InputError

from ..modeling.layers import other_than
from ..modeling.losses import IGNORED
from ..modeling.processing import Processor, tokenizer_of


@dataclass
class TextVAECollator:
    """Appends the end token, which the tokenizer leaves off so that prompts can be continued, pads, and adds `labels`.

    Rows are tokenizer outputs, strings, or dicts with a `text`. For a pretrained encoder, give it the model's processor
    and texts.
    """

    tokenizer: Processor

    def __call__(self, rows: list[Any]) -> dict[str, Tensor]:
        labels = pad_sequence([self._tokens(row) for row in rows], batch_first=True, padding_value=IGNORED)
        padding = labels == IGNORED
        input_ids = labels.masked_fill(padding, tokenizer_of(self.tokenizer).pad_token_id)
        batch = {"input_ids": input_ids, "attention_mask": (~padding).long(), "labels": labels}
        if hasattr(self.tokenizer, "encoder_tokenizer"):
            batch = dict(self.tokenizer([_text(row, "`text`") for row in rows])) | batch
        return batch

    def _tokens(self, row: Any) -> Tensor:
        tokenizer = tokenizer_of(self.tokenizer)
        if isinstance(row, str) or "input_ids" not in row:
            row = tokenizer(_text(row, "`input_ids` or `text`"))
        tokens, ends = torch.as_tensor(row["input_ids"])[None], (tokenizer.pad_token_id, tokenizer.eos_token_id)
        return F.pad(tokens[other_than(tokens, ends, tokenizer.bos_token_id)], (0, 1), value=ends[1]).long()


def _text(row: Any, needed: str) -> str:
    if isinstance(row, str):
        return row
    if "text" not in row:
        raise InputError(
            f"A row needs {needed}; this one has {list(row)}. `Trainer` removes unused columns by default."
        )
    return str(row["text"])
