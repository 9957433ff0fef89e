"""What a decoder is conditioned on. That is all that sets a VAE or a captioner apart from a language model."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Conditioning:
    code: Tensor | None = None  # [batch or 1, code_size]: a vector to add before each block, and one for the head
    encoder_hidden_states: Tensor | None = None  # [batch, source length, width]
    encoder_attention_mask: Tensor | None = None  # [batch, source length]

    def select(self, rows: Tensor) -> "Conditioning":
        return Conditioning(*(None if part is None else part.index_select(0, rows) for part in vars(self).values()))


UNCONDITIONED = Conditioning()
