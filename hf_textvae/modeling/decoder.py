"""The one decoder. On its own it is a language model; it can be conditioned on a code or on an encoder's states."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Cache

from .conditioning import UNCONDITIONED, Conditioning
from .configuration import DecoderConfig
from .decoder_backends import NativeBackend
from .layers import Context, TokenEmbedding, Trace, dropout, may_hold_padding, one_of, rotary_embedding
from .mixers import Block, position_waves
from .text_model import CausalLM


class DecoderForCausalLM(CausalLM):
    config: DecoderConfig
    backend_class = NativeBackend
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

    def inner_layers(self) -> list[nn.Module]:
        return [self.blocks]

    def hidden_states(
        self,
        input_ids: Tensor | None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: Cache | None = None,
        *,
        inputs_embeds: Tensor | None = None,
        conditioning: Conditioning = UNCONDITIONED,
        trace: Trace | None = None,
    ) -> Tensor:
        """The input of the head, [batch, length, width]."""
        inputs = one_of(input_ids, inputs_embeds)
        context = self._context(inputs, attention_mask, position_ids, cache)
        context.trace = trace or context.trace
        context.encoder_hidden_states = conditioning.encoder_hidden_states
        if (encoder_mask := conditioning.encoder_attention_mask) is not None and may_hold_padding(encoder_mask):
            context.encoder_mask = encoder_mask.bool()[:, None, None, :]
        code = conditioning.code
        codes = None if code is None else code.unsqueeze(1).split(self.config.hidden_size, dim=-1)
        if self.config.mixer == "code-only":
            states = self._positions_alone(inputs, attention_mask, context.past_length)
        else:
            states = self.embed_tokens(input_ids) if inputs_embeds is None else inputs_embeds
        for index, block in enumerate(self.blocks):
            context.trace.keep(states)
            states = block(states if codes is None else states + codes[index], context)
        states = self.final_norm(states if codes is None else states + codes[-1])
        context.trace.keep(states)
        return dropout(states, self.config.dropout, self.training)

    def _positions_alone(self, inputs: Tensor, attention_mask: Tensor | None, past_length: int) -> Tensor:
        length = inputs.shape[1]
        if attention_mask is None:
            positions = torch.arange(past_length, past_length + length, device=inputs.device).expand(inputs.shape[:2])
        else:
            positions = attention_mask.long().cumsum(1)[:, past_length : past_length + length] - 1
        return position_waves(positions, self.config).to(self.dtype)

    def _context(
        self, inputs: Tensor, attention_mask: Tensor | None, position_ids: Tensor | None, cache: Cache | None
    ) -> Context:
        length, device = inputs.shape[1], inputs.device
        past_length = 0 if cache is None else int(cache.get_seq_length())
        keys = length if cache is None else cache.get_mask_sizes(length, 0)[0]  # a static cache has spare slots
        slots = torch.arange(past_length, past_length + length, device=device)
        # Rotary attention sees only distances, so padding on either side needs no shift of positions.
        rotary = rotary_embedding(slots[None] if position_ids is None else position_ids, self.config)
        padded = attention_mask is not None and may_hold_padding(attention_mask)
        window = self.config.window if "attention" in self.config.mixer else 0
        context = Context(rotary, cache=cache, past_length=past_length)
        if attention_mask is not None and padded:
            context.real = attention_mask[:, past_length : past_length + length].bool()
        if not (padded or window) and keys == past_length + length and (past_length == 0 or length == 1):
            context.is_causal = length > 1
            return context
        distances = slots[:, None] - torch.arange(keys, device=device)
        context.mask = ((distances >= 0) & (distances < (window or keys)))[None, None]
        if attention_mask is not None:
            known = F.pad(attention_mask.bool(), (0, keys - attention_mask.shape[1]))
            context.mask = context.mask & known[:, None, None, :]
        return context
