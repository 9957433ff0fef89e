"""`forward` and `generate` of the models that write from a source, as Transformers' encoder-decoders do."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import Cache
from transformers.modeling_outputs import BaseModelOutput, Seq2SeqLMOutput
from transformers.utils import can_return_tuple

from .conditioning import Conditioning
from .errors import InputError
from .layers import Trace, masked_mean, one_of
from .losses import per_token, token_cross_entropy
from .search_options import changed_options
from .text_model import TextModel


@dataclass
class EncodedSource(BaseModelOutput):
    """A source that has crossed the bridge: `last_hidden_state` is its states or its code."""

    mask: Tensor | None = None
    pooled: Tensor | None = None  # of the encoder's own features, by `pool_features`


def pool_features(features: Tensor, mask: Tensor | None) -> Tensor:
    """[batch, 2, channels]: their mean, and the first, which for a picture is its summary."""
    return torch.stack([masked_mean(features, mask), features[:, 0]], 1)


class SourceConditionedModel(TextModel):
    task = "caption"
    description = "a captioner"

    def forget_fitted_parts(self) -> None:
        self.config.confidence = self.config.consensus = None

    def encode(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        pixel_values: Tensor | None = None,
        features: Tensor | None = None,
        encoder_outputs: Any = None,
        inputs_embeds: Tensor | None = None,
        trace: Trace | None = None,
    ) -> EncodedSource:
        raise NotImplementedError

    def prepare_decoder_input_ids_from_labels(self, labels: Tensor) -> Tensor:
        raise NotImplementedError

    def _targets(self, labels: Tensor) -> Tensor:
        return labels

    def encode_and_pool(self, source: dict[str, Any]) -> tuple[EncodedSource, Tensor]:
        """`source` holds the arguments of `encode`. The pooled features are in float32, on the CPU."""
        encoded = self.encode(**source)
        assert encoded.pooled is not None
        return encoded, encoded.pooled.float().cpu()

    def condition(self, **source: Any) -> Conditioning:
        """`source` is as for `encode`."""
        return self._conditioning(self.encode(**source))

    def _conditioning(self, source: EncodedSource) -> Conditioning:
        if self.has_encoder_states:
            return Conditioning(encoder_hidden_states=source.last_hidden_state, encoder_attention_mask=source.mask)
        return Conditioning(code=source.last_hidden_state[:, 0])

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        pixel_values: Tensor | None = None,
        features: Tensor | None = None,
        encoder_outputs: Any = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        cache: Cache | None = None,
        use_cache: bool | None = None,
        logits_to_keep: int | Tensor = 0,
        output_attentions: bool | None = None,
        num_items_in_batch: Tensor | int | None = None,
        inputs_embeds: Tensor | None = None,
        decoder_inputs_embeds: Tensor | None = None,
        output_hidden_states: bool | None = None,
        **unknown: Any,
    ) -> Seq2SeqLMOutput:
        """`labels` are the text's tokens and its end token, padded on the right, as the processor makes them."""
        cache = self.cache_for(cache, use_cache, unknown)
        encoder_trace, trace = (Trace.asked(self.config, output_hidden_states, output_attentions) for _ in range(2))
        source = self.encode(
            input_ids, attention_mask, pixel_values, features, encoder_outputs, inputs_embeds, encoder_trace
        )
        if decoder_input_ids is None and decoder_inputs_embeds is None:
            if labels is None:
                raise InputError("Give `labels` or `decoder_input_ids`; to write a text, call `generate`.")
            decoder_input_ids = self.prepare_decoder_input_ids_from_labels(labels)
        one_of(decoder_input_ids, decoder_inputs_embeds, "decoder_")
        hidden = self.hidden_states(
            decoder_input_ids,
            decoder_attention_mask,
            cache=cache,
            inputs_embeds=decoder_inputs_embeds,
            trace=trace,
            conditioning=self._conditioning(source),
        )
        logits, loss = self.logits(hidden, logits_to_keep), None
        if labels is not None:
            loss = per_token(token_cross_entropy(logits, self._targets(labels)).sum(), labels, num_items_in_batch)
        return Seq2SeqLMOutput(
            loss=loss,
            logits=logits,
            cache=cache,
            cross_attentions=tuple(trace.cross_attentions) if trace.cross_attentions else None,
            encoder_hidden_states=source.hidden_states,
            encoder_attentions=source.attentions,
            **trace.outputs("decoder_"),
        )

    def take_prompts(self, options: dict[str, Any]) -> tuple[Tensor | None, Tensor | None, Conditioning]:
        source = options.pop("encoder_outputs")
        prompts, mask = options.pop("decoder_input_ids", None), options.pop("decoder_attention_mask", None)
        start, rows = options.get("decoder_start_token_id"), len(source.last_hidden_state)
        if not isinstance(start, int):
            prompts = None
        elif prompts is None:
            prompts = torch.full((rows, 1), start, device=self.device)
        elif len(prompts) != rows or not (prompts[:, :1] == start).any():  # the stock loop puts a start token first
            prompts = None
        return prompts, mask, self._conditioning(source)

    @torch.no_grad()
    def generate(self, inputs: Tensor | None = None, *args: Any, **kwargs: Any) -> Any:
        """As in Transformers, after one pass through the encoder and the bridge."""
        names = ("input_ids", "attention_mask", "pixel_values", "features", "encoder_outputs", "inputs_embeds")
        source = {name: kwargs.pop(name, None) for name in names}
        if inputs is not None:
            source[self.main_input_name] = inputs
        kwargs.pop("labels", None)  # `Seq2SeqTrainer` passes its whole batch
        trace = Trace.asked(self.config, kwargs.get("output_hidden_states"), kwargs.get("output_attentions"))
        encoded = self.encode(**source, trace=trace)
        if self.has_encoder_states:
            options = changed_options(self.generation_config, args[0] if args else kwargs.get("generation_config"))
            kwargs |= self.backend.make_room(encoded.last_hidden_state.shape[1], options | kwargs)
        return super().generate(None, *args, encoder_outputs=encoded, **kwargs)
