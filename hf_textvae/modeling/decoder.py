"""The one decoder. Told nothing, it is a language model; it can also be told a code or a memory."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Cache
from transformers.modeling_outputs import CausalLMOutputWithPast
from transformers.utils import can_return_tuple

from .base import NativeModel
from .block import Block
from .configuration import DecoderConfig
from .generation import SearchingGenerationMixin
from .layers import Context, TokenEmbedding, Trace, dropout, one_of, rotations
from .losses import TeacherForced, next_token_targets, per_token, text_losses
from .mixers import position_waves


class NextTokenModel(NativeModel, SearchingGenerationMixin):
    """A language model, given `hidden_states` and a head."""

    def teacher_force(self, input_ids: Tensor) -> TeacherForced:
        """Read right-padded texts up to the head."""
        return TeacherForced(self.hidden_states(input_ids))

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: Cache | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        logits_to_keep: int | Tensor = 0,
        num_items_in_batch: Tensor | int | None = None,
        inputs_embeds: Tensor | None = None,
        output_hidden_states: bool | None = None,
        output_attentions: bool | None = None,
        **unknown: Any,
    ) -> CausalLMOutputWithPast:
        """Next-token logits. `labels` are shifted here, as in any causal LM."""
        cache = self.cache_for(cache, use_cache, unknown)
        trace = Trace.asked(self.config, output_hidden_states, output_attentions)
        hidden = self.hidden_states(
            input_ids, attention_mask, position_ids, cache, inputs_embeds=inputs_embeds, trace=trace
        )
        logits = self.logits(hidden, logits_to_keep)
        loss = None
        if labels is not None:
            targets = next_token_targets(labels, attention_mask)
            loss = per_token(text_losses(logits, targets).sum(), targets, num_items_in_batch)
        return CausalLMOutputWithPast(loss=loss, logits=logits, cache=cache, **trace.outputs())


class DecoderForCausalLM(NextTokenModel):
    config: DecoderConfig
    _tied_weights_keys = {"lm_head.weight": "embed_tokens.weight"}

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__(config)
        self.embed_tokens = TokenEmbedding(config)
        self.blocks = nn.ModuleList(
            Block(config, index, config.add_cross_attention) for index in range(config.num_hidden_layers)
        )
        self.final_norm = nn.LayerNorm(config.hidden_size, bias=False)
        self.lm_head = nn.Linear(config.hidden_size, config.vocab_size)
        self.post_init()

    def get_decoder(self) -> "DecoderForCausalLM":
        return self

    def hidden_states(
        self,
        input_ids: Tensor | None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: Cache | None = None,
        *,
        inputs_embeds: Tensor | None = None,
        code: Tensor | None = None,  # [batch, code_size]
        memory: Tensor | None = None,  # [batch, source length, width]
        memory_mask: Tensor | None = None,  # [batch, source length]
        trace: Trace | None = None,
    ) -> Tensor:
        """The input of the head, [batch, length, width]."""
        inputs = one_of(input_ids, inputs_embeds)
        context = self._context(inputs, attention_mask, position_ids, cache)
        context.memory, context.trace = memory, trace or context.trace
        if memory_mask is not None and not memory_mask.all():
            context.memory_mask = memory_mask.bool()[:, None, None, :]
        told = None if code is None else code.unsqueeze(1).split(self.config.hidden_size, dim=-1)
        if self.config.mixer == "code-only":
            states = self._positions_alone(inputs, attention_mask, context.past)
        else:
            states = self.embed_tokens(input_ids) if inputs_embeds is None else inputs_embeds
        for index, block in enumerate(self.blocks):
            context.trace.keep(states)
            states = block(states if told is None else states + told[index], context)
        states = self.final_norm(states if told is None else states + told[-1])
        context.trace.keep(states)
        return dropout(states, self.config.dropout, self.training)

    def _positions_alone(self, inputs: Tensor, attention_mask: Tensor | None, past: int) -> Tensor:
        length = inputs.shape[1]
        if attention_mask is None:
            positions = torch.arange(past, past + length, device=inputs.device).expand(len(inputs), -1)
        else:
            positions = attention_mask.long().cumsum(1)[:, past : past + length] - 1
        return position_waves(positions, self.config).to(self.dtype)

    def _context(
        self, inputs: Tensor, attention_mask: Tensor | None, position_ids: Tensor | None, cache: Cache | None
    ) -> Context:
        length, device = inputs.shape[1], inputs.device
        past = 0 if cache is None else int(cache.get_seq_length())
        keys = length if cache is None else cache.get_mask_sizes(length, 0)[0]  # a static cache has spare slots
        slots = torch.arange(past, past + length, device=device)
        # Rotary attention sees only distances, so padding on either side needs no shift of positions.
        rotation = rotations(slots[None] if position_ids is None else position_ids, self.config)
        padded = attention_mask is not None and not attention_mask.all()
        window = self.config.window if "attention" in self.config.mixer else 0
        context = Context(rotation, cache=cache, past=past)
        if attention_mask is not None and padded:
            context.real = attention_mask[:, past : past + length].bool()
        if not (padded or window) and keys == past + length and (past == 0 or length == 1):
            context.is_causal = length > 1
            return context
        distances = slots[:, None] - torch.arange(keys, device=device)
        context.mask = ((distances >= 0) & (distances < (window or keys)))[None, None]
        if attention_mask is not None:
            known = F.pad(attention_mask.bool(), (0, keys - attention_mask.shape[1]))
            context.mask = context.mask & known[:, None, None, :]
        return context
