"""The native encoders: the decoder's blocks without the causal mask, and a convolutional network for pixels."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutput
from transformers.utils import can_return_tuple

from .base import NativeModel
from .configuration import PixelEncoderConfig, TextEncoderConfig
from .errors import InputError, refuse_arguments
from .layers import (
    Context,
    TokenEmbedding,
    Trace,
    all_given,
    may_hold_padding,
    norm,
    one_of,
    other_than,
    rotary_embedding,
)
from .mixers import Block


class TextEncoder(NativeModel):
    config: TextEncoderConfig

    def __init__(self, config: TextEncoderConfig) -> None:
        super().__init__(config)
        self.embed_tokens = TokenEmbedding(config, config.embedding_size)
        self.project = nn.Linear(config.embedding_size, config.hidden_size) if config.embedding_size else None
        self.blocks = nn.ModuleList(Block(config, index) for index in range(config.num_hidden_layers))
        self.post_init()

    def inner_layers(self) -> list[nn.Module]:
        return [self.blocks, *filter(None, [self.project])]

    def readable(self, input_ids: Tensor, attention_mask: Tensor | None) -> Tensor:
        """The tokens to read. End tokens are left out, so a text has one encoding with or without its own."""
        mask = other_than(input_ids, (self.config.eos_token_id, self.config.pad_token_id), self.config.bos_token_id)
        return mask if attention_mask is None else mask & attention_mask.bool()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        output_hidden_states: bool | None = None,
        output_attentions: bool | None = None,
        **unknown: Any,
    ) -> BaseModelOutput:
        refuse_arguments(self, unknown)
        inputs = one_of(input_ids, inputs_embeds)
        mask = all_given(inputs, attention_mask) if input_ids is None else self.readable(input_ids, attention_mask)
        limit = self.config.max_position_embeddings
        may_be_long = not torch.compiler.is_exporting() and inputs.shape[1] > limit
        if may_be_long and (longest := int(mask.sum(1).max())) > limit:
            raise InputError(f"A text has {longest} tokens, and this model reads up to {limit}. Split or shorten it.")
        if not may_hold_padding(mask):
            context = Context(rotary_embedding(torch.arange(mask.shape[1], device=mask.device)[None], self.config))
        else:
            context = Context(rotary_embedding(mask.cumsum(1) - 1, self.config), mask[:, None, None, :], real=mask)
        context.trace = Trace.asked(self.config, output_hidden_states, output_attentions)
        states = self.embed_tokens(input_ids) if inputs_embeds is None else inputs_embeds
        if self.project is not None:  # a pretrained decoder's embeddings come as they are in its table
            states = self.project(states if inputs_embeds is None else norm(states))
        for block in self.blocks:
            context.trace.keep(states)
            states = block(states, context)
        context.trace.keep(states := norm(states))
        return BaseModelOutput(last_hidden_state=states, **context.trace.outputs())


class PixelEncoder(NativeModel):
    config: PixelEncoderConfig
    main_input_name = "pixel_values"

    def __init__(self, config: PixelEncoderConfig) -> None:
        super().__init__(config)
        self.stages = nn.Sequential(
            *(
                nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), nn.GroupNorm(1, outputs), nn.ReLU())
                for inputs, outputs in pairwise((config.num_channels, *config.hidden_sizes))
            )
        )
        self.post_init()

    def inner_layers(self) -> list[nn.Module]:
        return [self.stages]

    @can_return_tuple
    def forward(
        self,
        pixel_values: Tensor,
        output_hidden_states: bool | None = None,
        output_attentions: bool | None = None,
        **unknown: Any,
    ) -> BaseModelOutput:
        """The last state is [batch, channels, height, width]."""
        refuse_arguments(self, unknown)
        trace, states = Trace.asked(self.config, output_hidden_states, output_attentions), pixel_values
        for stage in self.stages:
            trace.keep(states := stage(states))
        return BaseModelOutput(last_hidden_state=states, **trace.outputs())
