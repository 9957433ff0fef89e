"""One token's pass through the native decoder with full attention, in a few calls a block.

`decode_step` is pure: it changes none of its arguments, has no complex numbers and never branches on a tensor's
values. So it can be exported.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .conditioning import Conditioning
from .kernels import Projection
from .layers import attention_weights, rotary_frequencies
from .mixers import Block, SelfAttention

if TYPE_CHECKING:
    from .decoder import DecoderForCausalLM

FUSED_INPUTS = 4  # up to here the fused attention kernel wins, by being one call


class Past(NamedTuple):
    """Rows are grouped by input, with as many for each. An input's rows read its source as positions of one text."""

    self_attention: tuple[Tensor, ...]  # for each block, keys and values as [slots, rows, 2, heads, size]
    mask: Tensor | None = None  # [rows, slots]; false at padding
    cross_attention: tuple[tuple[Tensor, Tensor], ...] = ()  # for each block, [inputs, heads, source length, size]
    cross_bias: Tensor | None = None  # [inputs, 1, 1, source length]

    def for_inputs(self, kept: Tensor) -> "Past":
        cross = tuple(
            (keys.index_select(0, kept), values.index_select(0, kept)) for keys, values in self.cross_attention
        )
        return self._replace(
            cross_attention=cross, cross_bias=None if self.cross_bias is None else self.cross_bias[kept]
        )


def padding_bias(real: Tensor) -> Tensor:
    """The `cross_bias` for a mask of sources."""
    return torch.where(real.bool(), 0.0, -1e30)[:, None, None, :]


class BlockWeights:
    def __init__(self, block: Block) -> None:
        assert isinstance(block.mixer, SelfAttention)
        self.query_key_value = Projection(torch.cat([block.mixer.query_key.weight, block.mixer.value.weight]))
        self.output = Projection(block.mixer.output.weight)
        self.up, self.down = Projection(block.feed_forward.up.weight), Projection(block.feed_forward.output.weight)
        if block.cross_attention is not None:
            self.cross_query = Projection(block.cross_attention.query.weight)
            self.cross_output = Projection(block.cross_attention.output.weight)


class StepWeights:
    """A decoder's weights, laid out for `decode_step`."""

    def __init__(self, decoder: "DecoderForCausalLM") -> None:
        self.embeddings, self.final_scale = decoder.embed_tokens.weight, decoder.final_norm.weight
        self.blocks = [BlockWeights(block) for block in decoder.blocks if isinstance(block, Block)]
        self.head = Projection(decoder.lm_head.weight, decoder.lm_head.bias)
        # Turning each pair of a head's channels is a multiply by cos * identity + sin * quarter_turn.
        size = decoder.config.hidden_size // decoder.config.num_attention_heads
        self.frequencies = rotary_frequencies(size, decoder.config, decoder.device).repeat_interleave(2)
        self.identity = torch.eye(size, device=decoder.device)
        self.quarter_turn = torch.stack([self.identity[1::2], -self.identity[::2]], 1).view(size, size)


def decode_step(
    weights: StepWeights,
    tokens: Tensor,
    past: Past,
    conditioning: Conditioning,
    append: Callable[[int, Tensor], Tensor] | None = None,
) -> tuple[Tensor, Past]:
    """The logits of the token after each of `tokens`, [rows, vocabulary], and the past with those added.

    A caller that keeps spare slots can save a copy: `append` gets a block's number and new slot, and returns them all.
    """
    position, _, _, heads, size = past.self_attention[0].shape
    width = heads * size
    angles = weights.frequencies * position
    rotary = torch.addcmul(weights.identity * angles.cos(), weights.quarter_turn, angles.sin())
    mask = None if past.mask is None else F.pad(past.mask, (0, 1), value=True)
    key_mask = None if mask is None else mask[:, None, None, :]
    codes = () if conditioning.code is None else conditioning.code.split(width, 1)

    present = []
    states = torch.layer_norm(weights.embeddings.index_select(0, tokens), (width,))
    for index, block in enumerate(weights.blocks):
        if codes:
            states += codes[index]
        projected = block.query_key_value(torch.layer_norm(states, (width,))).view(1, -1, 3, heads, size)
        query_key, value = projected.split_with_sizes((2, 1), 2)
        query, key = (torch.layer_norm(query_key, (size,)) @ rotary).split_with_sizes((1, 1), 2)
        slot = torch.cat([key, value], 2)
        present.append(append(index, slot) if append else torch.cat([past.self_attention[index], slot]))
        keys, values = present[-1].permute(2, 1, 3, 0, 4).unbind()  # [rows, heads, slots, size]
        mixed = _attend_to_past(query.view(-1, heads, 1, size), keys, values, key_mask)
        block.output.add_to(states, mixed.reshape(-1, width))
        if past.cross_attention:
            keys, values = past.cross_attention[index]
            query = block.cross_query(torch.layer_norm(states, (width,))).view(keys.shape[0], -1, heads, size)
            query = torch.layer_norm(query, (size,)).transpose(1, 2)
            mixed = cross_attend(query, keys, values, past.cross_bias, size**-0.5)
            block.cross_output.add_to(states, mixed.transpose(1, 2).reshape(-1, width))
        inner = block.up(torch.layer_norm(states, (width,))).relu_()
        block.down.add_to(states, inner.mul_(inner))
    if codes:
        states += codes[-1]
    logits = weights.head(torch.layer_norm(states, (width,), weights.final_scale))
    return logits, Past(tuple(present), mask, past.cross_attention, past.cross_bias)


def _attend_to_past(query: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
    if torch.compiler.is_exporting():  # in a graph, the fused kernel turns into thrice as many nodes
        return attention_weights(query, keys, mask) @ values
    return F.scaled_dot_product_attention(query, keys, values, mask)


def cross_attend(query: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None, scale: float) -> Tensor:
    """All are [inputs, heads, rows of each or source length, size]."""
    if torch.compiler.is_exporting():
        scores = query @ keys.mT * scale
        return (scores if bias is None else scores + bias).softmax(-1) @ values
    if torch.compiler.is_compiling() or not query.is_cpu or query.shape[0] <= FUSED_INPUTS:
        return F.scaled_dot_product_attention(query, keys, values, bias, scale=scale)
    scores = torch.bmm(query.flatten(0, 1), keys.flatten(0, 1).mT).view(*query.shape[:3], -1)
    scores = scores.mul_(scale) if bias is None else bias.add(scores, alpha=scale)
    return torch.bmm(scores.flatten(0, 1).softmax(-1), values.flatten(0, 1)).view(query.shape)
