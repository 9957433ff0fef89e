"""What every model that writes text can do, whatever its decoder is and whatever that is conditioned on."""

from typing import Any

import torch
from torch import Tensor
from transformers import Cache, DynamicCache, EncoderDecoderCache
from transformers.modeling_outputs import CausalLMOutputWithPast
from transformers.utils import can_return_tuple

from .base import NativeModel
from .conditioning import UNCONDITIONED, Conditioning
from .decoder_backends import DecoderBackend
from .errors import refuse_arguments
from .generation import SearchingGenerationMixin
from .layers import Trace
from .losses import TeacherForced, next_token_targets, per_token, token_cross_entropy

HEAD_ROWS = 256  # logits for this many tokens stay in a CPU's cache


class TextModel(NativeModel, SearchingGenerationMixin):
    backend_class: type[DecoderBackend] = DecoderBackend
    has_encoder_states = False  # whether its decoder is conditioned on a sequence

    @property
    def backend(self) -> DecoderBackend:
        """Made anew each time, so that it serves a copy or a replica of the model too."""
        return self.backend_class(self)

    @property
    def max_length(self) -> int:
        """Tokens in a text."""
        return self.backend.max_length

    @property
    def max_source_length(self) -> int:
        """Tokens that the encoder reads, if there is one."""
        return self.max_length

    def describe_size(self) -> str:
        """The start of a sentence for its card."""
        mixer = getattr(self.get_decoder().config, "mixer", "attention")
        size = f"It has {self.num_parameters() / 1e6:.1f}M parameters"
        return size if mixer == "attention" else f"{size} and a decoder with the `{mixer}` mixer"

    def condition(self, **source: Any) -> Conditioning:
        """From what a batch holds besides its texts."""
        return UNCONDITIONED

    def hidden_states(self, *args: Any, **kwargs: Any) -> Tensor:
        """The input of the head, [batch, length, width]. The arguments are those of the native decoder's."""
        return self.backend.hidden_states(*args, **kwargs)

    def teacher_force(self, input_ids: Tensor, /, **source: Any) -> TeacherForced:
        """Read right-padded texts up to the head, as in training."""
        return TeacherForced(self.hidden_states(input_ids, conditioning=self.condition(**source)))

    def token_losses(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """Under the full softmax, [batch, length], without holding all the logits."""
        head = self.get_output_embeddings()
        chunks = zip(hidden.flatten(0, 1).split(HEAD_ROWS), targets.flatten().split(HEAD_ROWS), strict=True)
        return torch.cat([token_cross_entropy(head(states), wanted) for states, wanted in chunks]).view(targets.shape)

    def logits(self, hidden: Tensor, logits_to_keep: int | Tensor = 0) -> Tensor:
        kept = hidden[:, -logits_to_keep:] if isinstance(logits_to_keep, int) else hidden[:, logits_to_keep]
        return self.get_output_embeddings()(kept)

    def new_cache(self) -> Cache:
        if self.config.is_encoder_decoder:
            return EncoderDecoderCache(DynamicCache(config=self.config), DynamicCache(config=self.config))
        return DynamicCache(config=self.config)

    def cache_for(self, cache: Cache | None, use_cache: bool | None, unknown: dict[str, Any]) -> Cache | None:
        """The cache of a call of `forward`, by either of its names. Any other `unknown` argument is refused."""
        if cache is None:
            cache = unknown.pop("past_key_values", None)
        refuse_arguments(self, unknown)
        return self.new_cache() if use_cache and cache is None else cache


class CausalLM(TextModel):
    """A decoder that is conditioned on nothing."""

    task = "lm"
    description = "a plain language model"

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
            loss = per_token(token_cross_entropy(logits, targets).sum(), targets, num_items_in_batch)
        return CausalLMOutputWithPast(loss=loss, logits=logits, cache=cache, **trace.outputs())
