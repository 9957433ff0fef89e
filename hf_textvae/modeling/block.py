"""The block that encoders and decoders are made of."""

from torch import Tensor, nn

from .configuration import RECURRENCES, DecoderConfig, StackConfig
from .layers import Context, CrossAttention, FeedForward, SelfAttention, dropout, norm
from .mixers import CausalConvolution, Recurrence


def build_mixer(config: StackConfig, index: int) -> nn.Module:
    turns = config.mixer.split("+")
    kind = turns[index % len(turns)]
    if kind == "attention":
        return SelfAttention(config, index)
    if kind in RECURRENCES:
        return Recurrence(config, index, kind, both_ways=not isinstance(config, DecoderConfig))
    if kind == "feedforward":  # only the first block looks back, so depth does not widen the window
        return CausalConvolution(config, index, 1 if index else config.window, 1)
    return CausalConvolution(config, index, config.window, config.dilation**index)


class Block(nn.Module):
    def __init__(self, config: StackConfig, index: int, cross_attention: bool = False) -> None:
        super().__init__()
        self.config = config
        self.mixer = build_mixer(config, index)
        self.cross_attention = CrossAttention(config, index) if cross_attention else None
        self.feed_forward = FeedForward(config)

    def forward(self, states: Tensor, context: Context) -> Tensor:
        states = states + dropout(self.mixer(norm(states), context), self.config.dropout, self.training)
        if self.cross_attention is not None:
            states = states + dropout(self.cross_attention(norm(states), context), self.config.dropout, self.training)
        return states + dropout(self.feed_forward(norm(states)), self.config.dropout, self.training)
