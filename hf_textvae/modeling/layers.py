"""The pieces that blocks and models are made of."""

from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Cache, EncoderDecoderCache, PreTrainedConfig
from transformers.utils import ModelOutput

from .configuration import StackConfig
from .errors import InputError

SHORT_KEYS = 64  # up to here, two plain multiplies beat the fused attention kernel on a CPU


def norm(states: Tensor) -> Tensor:
    # On a CPU layer_norm is one kernel, and twice as fast as rms_norm.
    return F.layer_norm(states, states.shape[-1:])


def dropout(states: Tensor, share: float, training: bool) -> Tensor:
    """Dropout in steps of 1/256. One draw decides eight elements; drawing is most of the cost on a CPU."""
    threshold = round(share * 256)
    if not training or threshold == 0:
        return states
    if not states.is_cpu:  # one fused kernel there, and MPS cannot draw all 64 bits
        return F.dropout(states, threshold / 256)
    draws = torch.empty(-(-states.numel() // 8), dtype=torch.int64, device=states.device).random_(-(2**63), None)
    kept = draws.view(torch.uint8)[: states.numel()].view(states.shape) >= threshold
    return states * kept.view(torch.uint8).to(states.dtype).mul_(256 / (256 - threshold))


def blank_words(states: Tensor, share: float, training: bool) -> Tensor:
    if not (training and share):
        return states
    return states * (torch.rand(states.shape[:-1], device=states.device) >= share).unsqueeze(-1)


def other_than(input_ids: Tensor, excluded: tuple[int, ...], start_id: int) -> Tensor:
    """A mask of the other tokens. GPT-2 starts, ends and pads with one token; the one that starts a text is kept."""
    mask = input_ids != excluded[0]
    for token in excluded[1:]:
        mask &= input_ids != token
    if start_id in excluded:
        first = F.pad(mask, (0, 1), value=True).byte().argmax(1, keepdim=True)
        mask.scatter_(1, (first - 1).clamp(min=0), True)
    return mask


def rotary_frequencies(size: int, config: StackConfig, device: torch.device) -> Tensor:
    """Radians a position, for each pair of `size` channels."""
    return config.rotary_base ** (torch.arange(size // 2, device=device) / -(size // 2))


def rotary_embedding(positions: Tensor, config: StackConfig) -> Tensor:
    """Rotary positions as unit complex numbers, [batch or 1, length, 1, head_size / 2].

    Graph formats have no complex numbers, so for export these are cosines and sines, along one more axis.
    """
    head_size = config.hidden_size // config.num_attention_heads
    angles = positions[:, :, None, None] * rotary_frequencies(head_size, config, positions.device)
    if torch.compiler.is_exporting():
        return torch.stack([angles.cos(), angles.sin()], -1)
    return torch.polar(torch.ones_like(angles), angles)


def rotate(heads: Tensor, rotary: Tensor) -> Tensor:
    pairs = heads.float().unflatten(-1, (-1, 2))
    if rotary.is_complex():
        return torch.view_as_real(torch.view_as_complex(pairs) * rotary).flatten(-2)
    (real, imaginary), (cos, sin) = pairs.split(1, -1), rotary.split(1, -1)
    return torch.cat([real * cos - imaginary * sin, real * sin + imaginary * cos], -1).flatten(-2)


def may_hold_padding(mask: Tensor) -> bool:
    """An exported graph must serve any mask."""
    return torch.compiler.is_exporting() or not mask.all()


def one_of(input_ids: Tensor | None, inputs_embeds: Tensor | None, prefix: str = "") -> Tensor:
    """Whichever is given. Both begin [batch, length]."""
    given = [part for part in (input_ids, inputs_embeds) if part is not None]
    if len(given) != 1:
        raise InputError(f"Give either `{prefix}input_ids` or `{prefix}inputs_embeds`.")
    return given[0]


def all_given(inputs_embeds: Tensor, attention_mask: Tensor | None) -> Tensor:
    """The mask of embeddings, which do not show which of them are padding."""
    return (
        inputs_embeds.new_ones(inputs_embeds.shape[:2], dtype=torch.bool)
        if attention_mask is None
        else attention_mask.bool()
    )


def masked_mean(states: Tensor, mask: Tensor | None) -> Tensor:
    """[batch, length, width] to [batch, width]."""
    if mask is None:
        return states.mean(1)
    weights = mask.to(states.dtype).unsqueeze(-1)
    return (states * weights).sum(1) / weights.sum(1).clamp(min=1)


def attention_weights(query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool = False) -> Tensor:
    scores = (query @ key.mT).mul_(query.shape[-1] ** -0.5)
    if is_causal:
        mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
    if mask is not None:
        # Finite, so that a padding position with nothing to look at gives no NaN.
        scores = scores.add_(torch.where(mask, 0.0, torch.finfo(scores.dtype).min / 2))
    return scores.softmax(-1)


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_causal: bool = False) -> Tensor:
    """All are [batch, heads, length, size]; the result is [batch, length, width]."""
    if torch.compiler.is_exporting() or (query.is_cpu and key.shape[2] <= SHORT_KEYS):
        mixed = attention_weights(query, key, mask, is_causal) @ value
    else:
        mixed = F.scaled_dot_product_attention(query, key, value, mask, is_causal=is_causal)
    return mixed.transpose(1, 2).flatten(2)


@dataclass
class Trace:
    """What a caller wants to see of a pass. A list asks for something, and receives it."""

    hidden_states: list[Tensor] | None = None
    attentions: list[Tensor] | None = None
    cross_attentions: list[Tensor] | None = None

    @classmethod
    def asked(cls, config: PreTrainedConfig, hidden_states: bool | None, attentions: bool | None) -> Self:
        """From the `output_` arguments of `forward`, or failing those from the config."""
        trace = cls()
        if config.output_hidden_states if hidden_states is None else hidden_states:
            trace.hidden_states = []
        if config.output_attentions if attentions is None else attentions:
            trace.attentions, trace.cross_attentions = [], []
        return trace

    def keep(self, states: Tensor) -> None:
        if self.hidden_states is not None:
            self.hidden_states.append(states)

    def take(self, output: ModelOutput) -> None:
        """From the output of a stock model that was given `arguments`."""
        for name, parts in (("hidden_states", self.hidden_states), ("attentions", self.attentions)):
            if parts is not None:
                parts += output.get(name) or ()

    def arguments(self) -> dict[str, bool]:
        return {f"output_{name}": True for name, parts in self.outputs().items() if parts is not None}

    def outputs(self, prefix: str = "") -> dict[str, tuple[Tensor, ...] | None]:
        """Fields for a model's output."""
        found = {"hidden_states": self.hidden_states, "attentions": self.attentions}
        return {prefix + name: None if parts is None else tuple(parts) for name, parts in found.items()}


@dataclass
class Context:
    """What all blocks of one pass share. Masks are true where attention is allowed."""

    rotary: Tensor
    mask: Tensor | None = None  # [batch or 1, 1, queries or 1, keys]
    is_causal: bool = False  # stands in for a mask that is exactly the lower triangle
    cache: Cache | None = None
    encoder_hidden_states: Tensor | None = None  # [batch, source length, width]
    encoder_mask: Tensor | None = None  # [batch, 1, 1, source length]
    trace: Trace = field(default_factory=Trace)
    past_length: int = 0  # positions in the cache before this pass
    real: Tensor | None = None  # [batch, length]; false at this pass's padding, and None if it has none

    def update_cache(self, index: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Add a block's [batch, heads, length, size] to the cache, and return all that it holds for the block."""
        if self.cache is None:
            return keys, values
        cache = self.cache.self_attention_cache if isinstance(self.cache, EncoderDecoderCache) else self.cache
        return cache.update(keys, values, index)


class OutputProjection(nn.Linear):
    """Writes to the residual stream. It starts at zero, so a fresh block passes its input on."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, bias=False)


class CrossAttention(nn.Module):
    def __init__(self, config: StackConfig, index: int) -> None:
        super().__init__()
        self.index, self.heads = index, config.num_attention_heads
        self.query = nn.Linear(config.hidden_size, config.hidden_size, bias=False)
        self.key = nn.Linear(config.hidden_size, config.hidden_size, bias=False)
        self.value = nn.Linear(config.hidden_size, config.hidden_size, bias=False)
        self.output = OutputProjection(config.hidden_size, config.hidden_size)

    def forward(self, states: Tensor, context: Context) -> Tensor:
        key, value = self._keys_and_values(context)
        query = norm(self.query(states).unflatten(-1, (self.heads, -1))).to(value.dtype).transpose(1, 2)
        if context.trace.cross_attentions is not None:
            context.trace.cross_attentions.append(attention_weights(query, key, context.encoder_mask))
        return self.output(attend(query, key, value, context.encoder_mask))

    def project(self, source: Tensor) -> tuple[Tensor, Tensor]:
        """The keys and values of an encoder's states, [batch, heads, source length, size]."""
        value = self.value(source).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        key = norm(self.key(source).unflatten(-1, (self.heads, -1))).to(value.dtype).transpose(1, 2)
        return key, value

    def _keys_and_values(self, context: Context) -> tuple[Tensor, Tensor]:
        cache = context.cache if isinstance(context.cache, EncoderDecoderCache) else None
        if cache is not None and cache.is_updated.get(self.index):
            layer = cache.cross_attention_cache.layers[self.index]
            return layer.keys, layer.values
        assert context.encoder_hidden_states is not None
        key, value = self.project(context.encoder_hidden_states)
        if cache is not None:
            key, value = cache.cross_attention_cache.update(key, value, self.index)
            cache.is_updated[self.index] = True
        return key, value


class FeedForward(nn.Module):
    def __init__(self, config: StackConfig) -> None:
        super().__init__()
        assert config.intermediate_size is not None
        self.up = nn.Linear(config.hidden_size, config.intermediate_size, bias=False)
        self.output = OutputProjection(config.intermediate_size, config.hidden_size)

    def forward(self, states: Tensor) -> Tensor:
        inner = self.up(states)
        return self.output(inner * F.relu(inner))  # ReLU squared, with a cheaper gradient than pow


class TokenEmbedding(nn.Embedding):
    """Normalised embeddings, so that the head can scale the table it shares with them as it likes."""

    def __init__(self, config: StackConfig, size: int | None = None) -> None:
        super().__init__(config.vocab_size, size or config.hidden_size)
        self.config = config

    def forward(self, input_ids: Tensor) -> Tensor:
        states = blank_words(norm(super().forward(input_ids)), self.config.word_dropout, self.training)
        return dropout(states, self.config.dropout, self.training)
