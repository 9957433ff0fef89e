"""Conditioning a causal language model that is not ours, without changing its weights or its own `forward`."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Cache, PreTrainedModel
from transformers import initialization as init

from .conditioning import UNCONDITIONED, Conditioning
from .configuration import CompositeConfig
from .errors import InputError
from .layers import Trace, blank_words, dropout, one_of

CODE_ARGUMENT = "textvae_code"  # Transformers hands arguments that it does not know on to each block
BLOCK_SHARE = 0.6  # of a block's usual input, for a code of size 1
HEAD_NATS = 1.0  # the spread that such a code gives the logits


def blocks_of(decoder: PreTrainedModel) -> nn.ModuleList:
    for module in decoder.base_model.modules():
        if isinstance(module, nn.ModuleList) and len(module) == decoder.config.num_hidden_layers:
            return module
    raise InputError(f"A {decoder.config.model_type} model has no plain stack of blocks, so it cannot be the decoder.")


def _add_code(index: int, _: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    codes = kwargs.pop(CODE_ARGUMENT, None)
    if codes is not None:
        args = (args[0] + codes[index].to(args[0].dtype), *args[1:])
    return args, kwargs


class DecoderAdapter(nn.Module):
    """A code is added before each block and the head, as in the native decoder. Encoder states go before the text.

    It starts by adding nothing.
    """

    scales: Tensor  # [blocks + 1]; models differ a hundredfold in the size of their states

    def __init__(self, config: CompositeConfig, decoder: PreTrainedModel) -> None:
        super().__init__()
        self.config = config
        self.shift = nn.Parameter(torch.empty(config.code_size))  # part of every code; it learns the data's manner
        self.register_buffer("scales", torch.empty(decoder.config.num_hidden_layers + 1))
        for index, block in enumerate(blocks_of(decoder)):
            block.register_forward_pre_hook(partial(_add_code, index), with_kwargs=True)

    def reset(self) -> None:
        init.zeros_(self.shift)
        init.ones_(self.scales)

    @torch.no_grad()
    def measure_scales(self, decoder: PreTrainedModel) -> None:
        """Measure the decoder's states, and make sure that it runs through this adapter as it does on its own."""
        tokens = torch.arange(3, 19, device=decoder.device)[None] * 37 % min(decoder.config.vocab_size, 2000)
        try:
            own = decoder(tokens, attention_mask=torch.ones_like(tokens), output_hidden_states=True)
            usual = torch.stack([states.abs().median() for states in own.hidden_states[:-1]])
            head = decoder.get_output_embeddings()
            self.scales.copy_(F.pad(BLOCK_SHARE * usual, (0, 1), value=HEAD_NATS / float(head.weight.std(0).norm())))
            nudge = F.pad(torch.linspace(-9, 9, len(self.shift) - head.in_features), (0, head.in_features))
            plain = head(self(decoder, tokens))
            nudged = head(self(decoder, tokens, conditioning=Conditioning(nudge[None].to(self.shift))))
            works = torch.allclose(plain, own.logits, atol=1e-3) and not torch.equal(plain, nudged)
        except (TypeError, IndexError, RuntimeError):
            works = False
        if not works:
            raise InputError(
                f"A {decoder.config.model_type} model cannot be the decoder: its blocks or its head work in a way that "
                "this package cannot steer. Choose one of the GPT-2 or Llama family."
            )

    def forward(
        self,
        decoder: PreTrainedModel,
        input_ids: Tensor | None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: Cache | None = None,
        *,
        inputs_embeds: Tensor | None = None,
        conditioning: Conditioning = UNCONDITIONED,
        trace: Trace | None = None,
    ) -> Tensor:
        """As `hidden_states` of the native decoder."""
        cache = getattr(cache, "self_attention_cache", cache)
        trace = trace or Trace()
        past_length = 0 if cache is None else int(cache.get_seq_length())
        rows, length = one_of(input_ids, inputs_embeds).shape[:2]
        states = decoder.get_input_embeddings()(input_ids) if inputs_embeds is None else inputs_embeds
        states = blank_words(states, self.config.word_dropout, self.training)
        code, prefix, prefix_mask = (
            conditioning.code,
            conditioning.encoder_hidden_states,
            conditioning.encoder_attention_mask,
        )
        slots = 0 if prefix is None else prefix.shape[1]
        mask = attention_mask
        if mask is None:
            mask = states.new_ones(rows, max(past_length - slots, 0) + length, dtype=torch.long)
        places = None
        if prefix is not None:
            # All padding goes first: a gap after the prefix would use up part of a sliding window.
            mask = torch.cat([mask.new_ones(rows, slots) if prefix_mask is None else prefix_mask.to(mask), mask], dim=1)
            mask, order = mask.long().sort(dim=1, stable=True)
            if not past_length:
                states = _at_positions(torch.cat([prefix.to(states), states], dim=1), order)
                places = order.argsort(1)[:, slots:]
        if position_ids is None:
            position_ids = (mask.long().cumsum(1) - 1).clamp(min=0)[:, -states.shape[1] :]
        limit = decoder.config.max_position_embeddings
        if mask.shape[1] > limit and (longest := int(position_ids.max()) + 1) > limit:
            raise InputError(f"A text has {longest} tokens, and this decoder has {limit} positions. Shorten it.")

        whole = self.shift[None] if code is None else dropout(code, self.config.dropout, self.training) + self.shift
        codes = (whole.unflatten(1, (len(self.scales), 1, -1)) * self.scales[:, None, None]).unbind(1)
        output = decoder.base_model(
            inputs_embeds=states,
            attention_mask=mask,
            position_ids=position_ids,
            cache=cache,
            use_cache=cache is not None,
            **{CODE_ARGUMENT: codes},
            **trace.arguments(),
        )
        trace.take(output)
        if trace.hidden_states and places is not None:  # without the prefix's slots
            trace.hidden_states[:] = [_at_positions(layer, places) for layer in trace.hidden_states]
        hidden = output.last_hidden_state
        return (hidden if places is None else _at_positions(hidden, places)) + codes[-1].to(hidden.dtype)


def _at_positions(states: Tensor, positions: Tensor) -> Tensor:
    """As `take_along_dim`, which would fix the sizes of an exported program."""
    return states.gather(1, positions[:, :, None].expand(-1, -1, states.shape[2]))
