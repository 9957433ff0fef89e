"""`BannedWords` for `generate`."""

import torch
from torch import Tensor
from transformers import LogitsProcessor

from hf_textvae_runtime.banned_words import BannedWords


class BannedWordsProcessor(BannedWords, LogitsProcessor):
    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        allowed = scores.cpu().numpy().copy()
        self.forbid(input_ids.cpu().numpy(), allowed)
        return torch.from_numpy(allowed).to(scores.device)

    def for_inputs(self, input_ids: Tensor, scores: Tensor, inputs: Tensor) -> Tensor:
        return self(input_ids, scores)
