"""A decoder run one token at a time, on rows that a search may copy, reorder or drop between steps."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .base import is_our_own
from .conditioning import Conditioning
from .decode_step import Past, StepWeights, decode_step, padding_bias
from .kernels import Projection, keep_freed_memory
from .seq2seq_steps import SEQ2SEQ_STEPS

if TYPE_CHECKING:
    from .text_model import TextModel

SPARE_SLOTS = 16
STOCK_LAYERS = ("torch.nn.modules.", "transformers.models.", "transformers.activations")


class Stepper:
    """For any decoder: its ordinary pass, with a stock cache."""

    def __init__(self, model: "TextModel", prompts: Tensor, mask: Tensor | None, conditioning: Conditioning) -> None:
        keep_freed_memory()
        self.model, self.mask, self.conditioning = model, mask, conditioning
        head = model.get_output_embeddings()
        is_plain = isinstance(head, nn.Linear) and is_unaltered(head)
        self.head = Projection(head.weight, head.bias) if is_plain else head
        self.cache = model.new_cache()
        self.first_logits = self._logits(prompts)

    def _logits(self, tokens: Tensor) -> Tensor:
        hidden = self.model.hidden_states(tokens, self.mask, cache=self.cache, conditioning=self.conditioning)
        return self.head(hidden[:, -1].contiguous())

    def step(self, tokens: Tensor, parents: Tensor | None, kept: Tensor | None) -> Tensor:
        """The logits of the token after each of `tokens`, [rows, vocabulary].

        `parents` names the row that each row continues, and `kept` the same for inputs. None means that none has moved.
        """
        if parents is not None:
            self.cache.reorder_cache(parents)
            self.conditioning = self.conditioning.select(parents)
        if self.mask is not None:
            self.mask = F.pad(self.mask if parents is None else self.mask[parents], (0, 1), value=True)
        return self._logits(tokens[:, None])


class AttentionStepper(Stepper):
    """An ordinary first pass, and then `decode_step`."""

    def __init__(self, model: "TextModel", prompts: Tensor, mask: Tensor | None, conditioning: Conditioning) -> None:
        super().__init__(model, prompts, mask, conditioning)
        self._lay_out_weights()
        layers = getattr(self.cache, "self_attention_cache", self.cache).layers
        self.past = Past(tuple(torch.stack([layer.keys, layer.values], 1).movedim(3, 0) for layer in layers), mask)
        if conditioning.encoder_hidden_states is not None:
            cross = tuple((layer.keys, layer.values) for layer in self.cache.cross_attention_cache.layers)
            real = conditioning.encoder_attention_mask
            bias = None if real is None or real.all() else padding_bias(real)
            self.past = self.past._replace(cross_attention=cross, cross_bias=bias)
        self.conditioning = Conditioning(conditioning.code)
        self.stores, self.length = (
            self.past.self_attention,
            len(self.past.self_attention[0]),
        )  # the past, and then spare slots
        del self.cache

    def _lay_out_weights(self) -> None:
        self.weights = StepWeights(self.model.get_decoder())
        self.weights.head = self.head  # which the first pass may have packed

    def _decode(self, tokens: Tensor) -> tuple[Tensor, Past]:
        return decode_step(self.weights, tokens, self.past, self.conditioning, self._append)

    def step(self, tokens: Tensor, parents: Tensor | None, kept: Tensor | None) -> Tensor:
        if parents is not None:
            if kept is not None or len(parents) != self.past.self_attention[0].shape[1]:  # an input's rows share a code
                self.conditioning = self.conditioning.select(parents)
            if self.past.mask is not None:
                self.past = self.past._replace(mask=self.past.mask[parents])
        if kept is not None:
            self.past = self.past.for_inputs(kept)
        if parents is not None or self.length == len(self.stores[0]):
            rows = torch.arange(len(tokens), device=tokens.device) if parents is None else parents
            self.stores = tuple(_with_spare_slots(block, rows) for block in self.past.self_attention)
            self.past = self.past._replace(self_attention=tuple(store[: self.length] for store in self.stores))
        logits, self.past = self._decode(tokens)
        self.length += 1
        return logits

    def _append(self, block: int, slot: Tensor) -> Tensor:
        self.stores[block].narrow(0, self.length, 1).copy_(slot)
        return self.stores[block].narrow(0, 0, self.length + 1)


class Seq2SeqStepper(AttentionStepper):
    """The same for a pretrained encoder-decoder."""

    def _lay_out_weights(self) -> None:
        stock = self.model.get_decoder()
        self.pass_of = SEQ2SEQ_STEPS[stock.config.model_type](stock)

    def _decode(self, tokens: Tensor) -> tuple[Tensor, Past]:
        states, past = self.pass_of(tokens, self.past, self._append)
        return self.head(states), past


def _with_spare_slots(past: Tensor, rows: Tensor) -> Tensor:
    store = past.new_empty(len(past) + SPARE_SLOTS, len(rows), *past.shape[2:])
    torch.index_select(past, 1, rows, out=store[: len(past)])
    return store


def is_unaltered(module: nn.Module) -> bool:
    """Whether it is a stock layer or ours, and unwatched. Adapters and quantised layers are classes from elsewhere."""
    kind = type(module)
    return (is_our_own(kind) or kind.__module__.startswith(STOCK_LAYERS)) and not is_hooked(module)


def can_read_weights(decoder: nn.Module) -> bool:
    """A step that reads them directly would pass over dropout, autocast, adapters and hooks."""
    table = next(decoder.parameters())
    return (
        table.dtype == torch.float32
        and not torch.is_autocast_enabled(table.device.type)
        and all(not module.training and is_unaltered(module) for module in decoder.modules())
    )


def is_hooked(module: nn.Module) -> bool:
    """Transformers leaves hooks of its own on a model once its attentions or states were asked for."""
    hooks = (*module._forward_hooks.values(), *module._forward_pre_hooks.values())
    return any(getattr(hook, "__module__", None) != "transformers.utils.output_capturing" for hook in hooks)
