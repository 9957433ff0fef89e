"""One token's pass through the decoder of a T5, a BART or a Marian model.

The stock pass gives each beam its own copy of the source's keys and values, and moves them all at every step. Here
the beams of an input read one copy.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedModel

from .decode_step import Past, cross_attend
from .kernels import Projection


class Seq2SeqStep:
    """Gives the input of the head, [rows, width]. The arguments are those of `decode_step`."""

    def __init__(self, model: PreTrainedModel) -> None:
        self.stack, self.config = model.get_decoder(), model.config
        self.projection = cache(_joined)  # so that each is packed once

    def __call__(self, tokens: Tensor, past: Past, append: Callable[[int, Tensor], Tensor]) -> tuple[Tensor, Past]:
        position, rows, _, heads, size = past.self_attention[0].shape
        mask = None if past.mask is None else F.pad(past.mask, (0, 1), value=True)
        bias, scale, present = self.position_bias(position), self.attention_scale(size), []
        if mask is not None:
            bias = torch.where(mask[:, None, None, :], 0.0 if bias is None else bias, -1e30)

        def attend(index: int, projected: Tensor) -> Tensor:
            projected = projected.view(1, rows, 3, heads, size)
            present.append(append(index, projected.narrow(2, 1, 2)))
            keys, values = present[-1].permute(2, 1, 3, 0, 4).unbind()  # [rows, heads, slots, size]
            query = projected[0, :, 0, :, None]
            return F.scaled_dot_product_attention(query, keys, values, bias, scale=scale).reshape(rows, -1)

        def read_source(index: int, query: Tensor) -> Tensor:
            keys, values = past.cross_attention[index]
            query = query.view(len(keys), -1, heads, size).transpose(1, 2)
            return cross_attend(query, keys, values, past.cross_bias, scale).transpose(1, 2).reshape(rows, -1)

        states = self.blocks(tokens, position, attend, read_source)
        return states, past._replace(self_attention=tuple(present), mask=mask)

    def position_bias(self, position: int) -> Tensor | None:
        return None

    def attention_scale(self, size: int) -> float:
        return float(size**-0.5)

    def blocks(self, tokens: Tensor, position: int, attend: Any, read_source: Any) -> Tensor:
        raise NotImplementedError


class T5Step(Seq2SeqStep):
    def position_bias(self, position: int) -> Tensor:
        return self.stack.block[0].layer[0].SelfAttention.compute_bias(1, position + 1, past_seen_tokens=position)

    def attention_scale(self, size: int) -> float:
        return 1.0

    def blocks(self, tokens: Tensor, position: int, attend: Any, read_source: Any) -> Tensor:
        states, project = self.stack.embed_tokens(tokens), self.projection
        for index, block in enumerate(self.stack.block):
            first, second, third = block.layer
            own, cross, dense = first.SelfAttention, second.EncDecAttention, third.DenseReluDense
            states += project(own.o)(attend(index, project(own.q, own.k, own.v)(first.layer_norm(states))))
            states += project(cross.o)(read_source(index, project(cross.q)(second.layer_norm(states))))
            if self.config.is_gated_act:
                gate, inner = project(dense.wi_0, dense.wi_1)(third.layer_norm(states)).chunk(2, 1)
                inner = dense.act(gate) * inner
            else:
                inner = dense.act(project(dense.wi)(third.layer_norm(states)))
            states += project(dense.wo)(inner)
        return scaled_for_head(self.stack.final_layer_norm(states), self.config)


class BartStep(Seq2SeqStep):
    def embed(self, tokens: Tensor, position: int) -> Tensor:
        places = self.stack.embed_positions
        return self.stack.layernorm_embedding(self.stack.embed_tokens(tokens) + places.weight[position + places.offset])

    def blocks(self, tokens: Tensor, position: int, attend: Any, read_source: Any) -> Tensor:
        states, project = self.embed(tokens, position), self.projection
        for index, block in enumerate(self.stack.layers):
            own, cross = block.self_attn, block.encoder_attn
            mixed = attend(index, project(own.q_proj, own.k_proj, own.v_proj)(states))
            states = block.self_attn_layer_norm(states + project(own.out_proj)(mixed))
            mixed = read_source(index, project(cross.q_proj)(states))
            states = block.encoder_attn_layer_norm(states + project(cross.out_proj)(mixed))
            inner = block.activation_fn(project(block.fc1)(states))
            states = block.final_layer_norm(states + project(block.fc2)(inner))
        return states


class MarianStep(BartStep):
    def embed(self, tokens: Tensor, position: int) -> Tensor:
        return self.stack.embed_tokens(tokens) * self.stack.embed_scale + self.stack.embed_positions.weight[position]


SEQ2SEQ_STEPS: dict[str, type[Seq2SeqStep]] = {"t5": T5Step, "bart": BartStep, "marian": MarianStep}


def scaled_for_head(states: Tensor, config: Any) -> Tensor:
    """The first T5 scales them down, for its tied head."""
    return states * config.hidden_size**-0.5 if getattr(config, "scale_decoder_outputs", False) else states


def _joined(*layers: nn.Linear) -> Callable[[Tensor], Tensor]:
    """Layers that read the same input, as one. To join their weights would cost as much as several steps."""
    parts = [Projection(layer.weight, layer.bias) for layer in layers]
    return parts[0] if len(parts) == 1 else lambda rows: torch.cat([part(rows) for part in parts], 1)
