"""A decoder run one token at a time, on rows that a search may copy, reorder or drop between steps.

Rows are grouped by input, with the same number for each. In `step`, `parents` names the row that each new row
continues, and `kept` the input that each new input continues; None means that nothing has moved.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .configuration import DecoderConfig
from .kernels import Projection, keep_freed_memory
from .layers import rotations

SPARE_SLOTS = 16
FUSED_INPUTS = 4  # up to here the fused attention kernel wins, by being one call


class Stepper:
    """For any decoder: its ordinary pass, with a stock cache."""

    def __init__(self, model: Any, prompts: Tensor, mask: Tensor | None, told: dict[str, Tensor]) -> None:
        self.model, self.mask, self.told = model, mask, told
        head = model.get_output_embeddings()
        is_plain = isinstance(head, nn.Linear) and _is_unaltered(head)
        self.head = Projection(head.weight, head.bias) if is_plain else head
        self.cache = model.new_cache()
        self.first_logits = self._pass(prompts)

    def _pass(self, tokens: Tensor) -> Tensor:
        return self.head(self.model.hidden_states(tokens, self.mask, cache=self.cache, **self.told)[:, -1].contiguous())

    def step(self, tokens: Tensor, parents: Tensor | None, kept: Tensor | None) -> Tensor:
        """The logits of the token after each of `tokens`, [rows, vocabulary]."""
        if parents is not None:
            self.cache.reorder_cache(parents)
            self.told = {name: part[parents] for name, part in self.told.items()}
        if self.mask is not None:
            self.mask = F.pad(self.mask if parents is None else self.mask[parents], (0, 1), value=True)
        return self._pass(tokens[:, None])


class _BlockWeights:
    def __init__(self, block: Any) -> None:
        self.query_key_value = Projection(torch.cat([block.mixer.query_key.weight, block.mixer.value.weight]))
        self.mixed = Projection(block.mixer.output.weight)
        self.up, self.down = Projection(block.feed_forward.up.weight), Projection(block.feed_forward.output.weight)
        if block.cross_attention is not None:
            self.query = Projection(block.cross_attention.query.weight)
            self.read = Projection(block.cross_attention.output.weight)


class AttentionStepper(Stepper):
    """For the native decoder with full attention. After an ordinary first pass, a step is a few calls a block.

    The keys of a memory are kept once for each input, whose rows read them as if they were positions of one text.
    """

    def __init__(self, model: Any, prompts: Tensor, mask: Tensor | None, told: dict[str, Tensor]) -> None:
        super().__init__(model, prompts, mask, told)
        decoder = model.get_decoder()
        self.config, self.table, self.final_scale = (
            decoder.config,
            decoder.embed_tokens.weight,
            decoder.final_norm.weight,
        )
        self.blocks = [_BlockWeights(block) for block in decoder.blocks]
        self.inputs, self.length = prompts.shape
        self.codes = told["code"].unflatten(1, (-1, self.config.hidden_size)).unbind(1) if "code" in told else ()
        self.memory, self.memory_bias = [], None
        if "memory" in told:
            self.memory = [(layer.keys, layer.values) for layer in self.cache.cross_attention_cache.layers]
            if "memory_mask" in told and not told["memory_mask"].all():
                self.memory_bias = torch.where(told["memory_mask"].bool(), 0.0, -1e30)[:, None, None, :]
        own = getattr(self.cache, "self_attention_cache", self.cache).layers
        # [slots, blocks, rows, 2, heads, size]: with time first, one gather reorders all that has been written.
        self.past = torch.stack([torch.stack([layer.keys, layer.values], 1) for layer in own]).movedim(4, 0)
        self.past = self.past.contiguous()
        self.store = self.spare = self.past.new_empty(0)
        self.turns: tuple[Tensor, ...] = ()
        del self.cache

    @staticmethod
    def suits(model: Any) -> bool:
        """Reading the weights directly would pass over dropout, autocast, adapters and hooks."""
        decoder = model.get_decoder()
        return (
            isinstance(decoder.config, DecoderConfig)
            and (decoder.config.mixer, decoder.config.window) == ("attention", 0)
            and decoder.embed_tokens.weight.dtype == torch.float32
            and not torch.is_autocast_enabled(decoder.embed_tokens.weight.device.type)
            and all(not module.training and _is_unaltered(module) for module in decoder.modules())
        )

    def step(self, tokens: Tensor, parents: Tensor | None, kept: Tensor | None) -> Tensor:
        self._move(parents, kept)
        rows, slot = len(tokens), self.length
        width, (heads, size) = self.table.shape[1], self.past.shape[-2:]
        self.length += 1
        if slot >= len(self.turns):
            self.turns = rotations(torch.arange(2 * slot + 32, device=tokens.device)[None], self.config)[0].unbind()
        if self.mask is not None:
            self.mask = F.pad(self.mask, (0, 1), value=True)
        mask = None if self.mask is None else self.mask[:, None, None, :]
        # For each block, [rows, heads, slots, size].
        keys, values = (half.unbind() for half in self.past[: slot + 1].permute(3, 1, 2, 4, 0, 5).unbind())
        new_keys, new_values = (half.unbind() for half in self.past[slot].unsqueeze(4).unbind(2))

        states = torch.layer_norm(self.table.index_select(0, tokens), (width,))
        for index, block in enumerate(self.blocks):
            if self.codes:
                states += self.codes[index]
            projected = block.query_key_value(torch.layer_norm(states, (width,))).view(rows, 3, heads, 1, size)
            query_key = torch.layer_norm(projected.narrow(1, 0, 2), (size,))
            query_key.view(torch.complex64).mul_(self.turns[slot])
            query, key = query_key.unbind(1)
            new_keys[index].copy_(key)
            new_values[index].copy_(projected.select(1, 2))
            mixed = F.scaled_dot_product_attention(query, keys[index], values[index], mask)
            block.mixed.add_to(states, mixed.reshape(rows, width))
            if self.memory:
                query = block.query(torch.layer_norm(states, (width,))).view(self.inputs, -1, heads, size)
                query = torch.layer_norm(query, (size,)).transpose(1, 2)
                read = self._read(query, *self.memory[index]).transpose(1, 2)
                block.read.add_to(states, read.reshape(rows, width))
            inner = block.up(torch.layer_norm(states, (width,))).relu_()
            block.down.add_to(states, inner.mul_(inner))
        if self.codes:
            states += self.codes[-1]
        return self.head(torch.layer_norm(states, (width,), self.final_scale))

    def _read(self, query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """All are [inputs, heads, rows of each or slots, size]."""
        if self.inputs <= FUSED_INPUTS or not query.is_cpu:
            return F.scaled_dot_product_attention(query, keys, values, self.memory_bias)
        scores = torch.bmm(query.flatten(0, 1), keys.flatten(0, 1).mT).view(*query.shape[:3], -1)
        scale = query.shape[-1] ** -0.5
        scores = scores.mul_(scale) if self.memory_bias is None else self.memory_bias.add(scores, alpha=scale)
        return torch.bmm(scores.flatten(0, 1).softmax(-1), values.flatten(0, 1)).view(query.shape)

    def _move(self, parents: Tensor | None, kept: Tensor | None) -> None:
        """Follow the rows, and make room for one more slot."""
        written = self.past[: self.length]
        rows = written.shape[2] if parents is None else len(parents)
        if parents is not None or len(self.past) == self.length:
            # Two stores take turns, since fresh memory costs more than the copy.
            slot = (len(self.blocks), rows, *written.shape[3:])
            if len(self.spare) < (self.length + 1) * math.prod(slot):
                self.spare = written.new_empty((2 * self.length + SPARE_SLOTS) * math.prod(slot))
            self.store, self.spare = self.spare, self.store
            self.past = self.store[: len(self.store) - len(self.store) % math.prod(slot)].view(-1, *slot)
            if parents is None:
                self.past[: self.length] = written
            else:
                torch.index_select(written, 2, parents, out=self.past[: self.length])
        if parents is not None:
            self.mask = None if self.mask is None else self.mask[parents]
            if kept is not None or rows != written.shape[2]:
                self.codes = tuple(code.index_select(0, parents) for code in self.codes)
        if kept is not None:
            self.inputs = len(kept)
            self.memory = [(keys.index_select(0, kept), values.index_select(0, kept)) for keys, values in self.memory]
            self.memory_bias = None if self.memory_bias is None else self.memory_bias.index_select(0, kept)


def _is_unaltered(module: nn.Module) -> bool:
    """Whether it is torch's or ours, and unwatched: adapters and quantised layers are classes of other packages."""
    kind = type(module)
    return (is_our_own(kind) or kind.__module__.startswith("torch.nn.modules.")) and not is_hooked(module)


def is_our_own(definition: Any) -> bool:
    """Of a class or function, in the package or in a checkpoint's one file of code."""
    return bool(definition.__module__.startswith(__name__.removesuffix("stepping")))


def is_hooked(module: Any) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def start_stepping(model: Any, prompts: Tensor, mask: Tensor | None, told: dict[str, Tensor]) -> Stepper:
    keep_freed_memory()
    return (AttentionStepper if AttentionStepper.suits(model) else Stepper)(model, prompts, mask, told)
