"""Blocks, and the ways in which a block's positions meet. `MIXER_BUILDERS` lists those.

Every mixer keeps its past in the stock cache, as [batch, heads or 1, positions, size]. So Transformers can reorder,
crop and preallocate it as it does any other.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .configuration import DecoderConfig, StackConfig
from .layers import (
    Context,
    CrossAttention,
    FeedForward,
    OutputProjection,
    attend,
    attention_weights,
    dropout,
    norm,
    rotary_frequencies,
    rotate,
)

CELLS: dict[str, tuple[Any, Any]] = {  # over a whole text, and for one step
    "elman": (nn.RNN, torch.rnn_tanh_cell),
    "gru": (nn.GRU, torch.gru_cell),
    "lstm": (nn.LSTM, torch.lstm_cell),
}


class SelfAttention(nn.Module):
    def __init__(self, config: StackConfig, index: int) -> None:
        super().__init__()
        self.index, self.heads = index, config.num_attention_heads
        self.query_key = nn.Linear(config.hidden_size, 2 * config.hidden_size, bias=False)
        self.value = nn.Linear(config.hidden_size, config.hidden_size, bias=False)
        self.output = OutputProjection(config.hidden_size, config.hidden_size)

    def forward(self, states: Tensor, context: Context) -> Tensor:
        value = self.value(states).unflatten(-1, (self.heads, -1)).transpose(1, 2)  # [batch, heads, length, size]
        query_key = rotate(norm(self.query_key(states).unflatten(-1, (2 * self.heads, -1))), context.rotary)
        query, key = (half.transpose(1, 2) for half in query_key.to(value.dtype).chunk(2, dim=2))
        key, value = context.update_cache(self.index, key, value)
        if context.trace.attentions is not None:
            context.trace.attentions.append(attention_weights(query, key, context.mask, context.is_causal))
        return self.output(attend(query, key, value, context.mask, context.is_causal))


class Recurrence(nn.Module):
    """An Elman network, a GRU or an LSTM. In an encoder, half of the width reads each way."""

    def __init__(self, config: StackConfig, index: int, kind: str) -> None:
        super().__init__()
        self.index, self.kind = index, kind
        width, both_ways = config.hidden_size, not isinstance(config, DecoderConfig)
        self.onward = CELLS[kind][0](width, width // 2 if both_ways else width, batch_first=True)
        self.back = CELLS[kind][0](width, width // 2, batch_first=True) if both_ways else None
        self.output = OutputProjection(width, width)

    def forward(self, states: Tensor, context: Context) -> Tensor:
        with torch.autocast(states.device.type, enabled=False):  # rounding would build up along the text
            states = states.to(self.onward.weight_ih_l0.dtype)
            if context.cache is not None:
                read = self._step_by_step(states, context)
            else:
                read = _read_through(self.onward, states, context.real)
            if self.back is not None:
                backwards = _read_through(
                    self.back, states.flip(1), None if context.real is None else context.real.flip(1)
                )
                read = torch.cat([read, backwards.flip(1)], dim=2)
        return self.output(read)

    def _step_by_step(self, states: Tensor, context: Context) -> Tensor:
        """Gives the cell state of every position, which the whole-text kernels do not."""
        hidden = cell = torch.zeros_like(states[:, 0])
        if context.past_length:
            nothing = states[:, None, :0]
            hidden, cell = (
                part[:, 0, context.past_length - 1] for part in context.update_cache(self.index, nothing, nothing)
            )
        step, weights = CELLS[self.kind][1], self.onward.all_weights[0]
        hiddens, cells = [], []
        for position, inputs in enumerate(states.unbind(1)):
            new = (
                step(inputs, (hidden, cell), *weights)
                if self.kind == "lstm"
                else (step(inputs, hidden, *weights), cell)
            )
            if context.real is not None:
                real = context.real[:, position, None]
                new = torch.where(real, new[0], hidden), torch.where(real, new[1], cell)
            hidden, cell = new
            hiddens.append(hidden)
            cells.append(cell)
        read = torch.stack(hiddens, 1)
        context.update_cache(self.index, read[:, None], torch.stack(cells, 1)[:, None])
        return read


def _read_through(network: nn.Module, states: Tensor, real: Tensor | None) -> Tensor:
    if real is None:
        return network(states)[0]
    # With the padding moved to the end, one call serves any mask.
    order = (~real).byte().argsort(dim=1, stable=True)[:, :, None]
    return network(states.take_along_dim(order, 1))[0].take_along_dim(order.argsort(1), 1)


class CausalConvolution(nn.Module):
    """A layer over `taps` positions, `spacing` apart, that end at the present one."""

    def __init__(self, config: StackConfig, index: int, taps: int, spacing: int) -> None:
        super().__init__()
        self.index, self.lags = index, [tap * spacing for tap in range(taps)]
        self.filters = nn.Linear(taps * config.hidden_size, config.hidden_size, bias=False)
        self.output = OutputProjection(config.hidden_size, config.hidden_size)

    def forward(self, states: Tensor, context: Context) -> Tensor:
        if context.real is not None:
            states = states * context.real[:, :, None]  # padding then reads as the void before any text does
        length, end = states.shape[1], context.past_length + states.shape[1]
        history = context.update_cache(self.index, states[:, None], states[:, None, :, :1])[0][:, 0]

        def lagged(lag: int) -> Tensor:
            known = history[:, max(context.past_length - lag, 0) : max(end - lag, 0)]
            return F.pad(known, (0, 0, length - known.shape[1], 0))

        return self.output(self.filters(torch.cat([lagged(lag) for lag in self.lags], dim=2)).relu())


def position_waves(positions: Tensor, config: StackConfig) -> Tensor:
    """Sines and cosines of [batch, length] positions, [batch, length, width], with a variance of about 1."""
    angles = positions[:, :, None] * torch.pi * rotary_frequencies(config.hidden_size, config, positions.device)
    return torch.cat([angles.sin(), angles.cos()], dim=2) * 2**0.5


def _dilated_convolution(config: StackConfig, index: int) -> nn.Module:
    return CausalConvolution(config, index, config.window, config.dilation**index)


# By name, from a config and a block's number.
MIXER_BUILDERS: dict[str, Callable[[StackConfig, int], nn.Module]] = {
    "attention": SelfAttention,
    **{kind: partial(Recurrence, kind=kind) for kind in CELLS},
    # Only the first block looks back, so depth does not widen the window.
    "feedforward": lambda config, index: CausalConvolution(config, index, 1 if index else config.window, 1),
    "convolution": _dilated_convolution,
    "code-only": _dilated_convolution,
}


class Block(nn.Module):
    def __init__(self, config: StackConfig, index: int, cross_attention: bool = False) -> None:
        super().__init__()
        self.config = config
        kinds = config.mixer.split("+")  # which take turns
        self.mixer = MIXER_BUILDERS[kinds[index % len(kinds)]](config, index)
        self.cross_attention = CrossAttention(config, index) if cross_attention else None
        self.feed_forward = FeedForward(config)

    def forward(self, states: Tensor, context: Context) -> Tensor:
        states = states + dropout(self.mixer(norm(states), context), self.config.dropout, self.training)
        if self.cross_attention is not None:
            states = states + dropout(self.cross_attention(norm(states), context), self.config.dropout, self.training)
        return states + dropout(self.feed_forward(norm(states)), self.config.dropout, self.training)
