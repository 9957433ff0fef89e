"""The captioner: the decoder, told an image or another text."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import Cache
from transformers.modeling_outputs import BaseModelOutput, Seq2SeqLMOutput
from transformers.utils import can_return_tuple

from .bridge import Bridge, pool_image
from .configuration import CaptionerConfig
from .errors import InputError
from .joined import JoinedModel
from .layers import Trace, one_of
from .losses import IGNORED, TeacherForced, per_token, text_losses
from .search_plan import given_options


@dataclass
class EncodedSource(BaseModelOutput):
    """A source that has crossed the bridge: `last_hidden_state` is the memory or the code."""

    mask: Tensor | None = None


class CaptionerModel(JoinedModel):
    """Captions photographs, translates or summarises, according to its encoder."""

    config: CaptionerConfig
    roles = {"encoder": ("text encoder", "image encoder"), "decoder": ("decoder",)}

    def __init__(self, config: CaptionerConfig, encoder: Any = None, decoder: Any = None) -> None:
        super().__init__(config, encoder, decoder)
        self.bridge = Bridge(config)
        self.main_input_name = "pixel_values" if config.reads_images else "input_ids"
        self.post_init()

    def image_features(self, pixel_values: Tensor, trace: Trace | None = None) -> Tensor:
        """[batch, 1 + cells, channels]. For a frozen encoder these can be stored and passed back as `features`."""
        trace = trace or Trace()
        trace.take(output := self.encoder(pixel_values=pixel_values.to(self.encoder.dtype), **trace.arguments()))
        return pool_image(output.last_hidden_state, self.config.grid_size)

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
        if isinstance(encoder_outputs, EncodedSource):
            return EncodedSource(**encoder_outputs)  # a copy, since `generate` widens it in place for beams
        mask, trace = None, trace or Trace()
        if self.config.reads_images:
            if encoder_outputs is not None:
                features = pool_image(encoder_outputs[0], self.config.grid_size)
            elif pixel_values is not None and pixel_values.ndim == 4:
                features = self.image_features(pixel_values, trace)
            elif features is None:
                raise InputError("This model reads images, not text. Give it `pixel_values` from its processor.")
        elif encoder_outputs is not None or features is not None:
            features, mask = features if encoder_outputs is None else encoder_outputs[0], attention_mask
        elif pixel_values is None and (inputs_embeds is not None or (input_ids is not None and input_ids.ndim == 2)):
            inputs = one_of(input_ids, inputs_embeds)
            mask = self.readable(inputs, attention_mask)
            trace.take(output := self.read_text(inputs, mask, **trace.arguments()))
            features = output.last_hidden_state
        else:
            raise InputError("This model reads text, not images. Give it `input_ids` from its tokenizer.")
        told = self.bridge(features, mask)
        if self.config.memory_is_prefix:
            assert self.adapter is not None
            told = self.adapter.as_prefix(told)
        if self.config.copies_source:
            if input_ids is None and inputs_embeds is None:
                raise InputError("This model's decoder reads the source's tokens too. Give it `input_ids`.")
            told = told + (self.get_input_embeddings()(input_ids) if inputs_embeds is None else inputs_embeds)
        return EncodedSource(last_hidden_state=told, mask=mask, **trace.outputs())

    def _told(self, source: EncodedSource) -> dict[str, Any]:
        assert source.last_hidden_state is not None
        if self.config.bridge == "vector":
            return {"code": source.last_hidden_state[:, 0]}
        return {"memory": source.last_hidden_state, "memory_mask": source.mask}

    def teacher_force(self, decoder_input_ids: Tensor, **source: Any) -> TeacherForced:
        """Read right-padded texts up to the head; `source` is as for `encode`."""
        return TeacherForced(self.hidden_states(decoder_input_ids, **self._told(self.encode(**source))))

    def _targets(self, labels: Tensor) -> Tensor:
        """Labels that were tokenized as a prompt is, with a start token and no end, become the processor's."""
        real = labels != IGNORED
        to_the_left = labels.take_along_dim((~real).byte().argsort(dim=1, stable=True), 1)
        ended = F.pad(to_the_left[:, 1:], (0, 1), value=IGNORED)
        ended.scatter_(1, (real.sum(1, keepdim=True) - 1).clamp(min=0), self.config.decoder.eos_token_id)
        is_prompt = (to_the_left[:, :1] == self.config.decoder.bos_token_id) & (real.sum(1, keepdim=True) > 1)
        return torch.where(is_prompt, ended, labels)

    def prepare_decoder_input_ids_from_labels(self, labels: Tensor) -> Tensor:
        shifted = F.pad(self._targets(labels)[:, :-1], (1, 0), value=self.config.decoder.bos_token_id)
        return shifted.masked_fill(shifted == IGNORED, self.config.decoder.pad_token_id)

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
            **self._told(source),
        )
        logits, loss = self.logits(hidden, logits_to_keep), None
        if labels is not None:
            loss = per_token(text_losses(logits, self._targets(labels)).sum(), labels, num_items_in_batch)
        return Seq2SeqLMOutput(
            loss=loss,
            logits=logits,
            cache=cache,
            cross_attentions=tuple(trace.cross_attentions) if trace.cross_attentions else None,
            encoder_hidden_states=source.hidden_states,
            encoder_attentions=source.attentions,
            **trace.outputs("decoder_"),
        )

    def take_prompts(self, options: dict[str, Any]) -> tuple[Tensor | None, Tensor | None, dict[str, Tensor]]:
        told = {name: part for name, part in self._told(options.pop("encoder_outputs")).items() if part is not None}
        prompts, mask = options.pop("decoder_input_ids", None), options.pop("decoder_attention_mask", None)
        start, source = options.get("decoder_start_token_id"), next(iter(told.values()))
        if not isinstance(start, int):
            return None, None, {}
        if prompts is None:
            return torch.full((len(source), 1), start, device=source.device), mask, told
        # The stock loop puts a start token before prompts that all lack one.
        return prompts if len(prompts) == len(source) and (prompts[:, :1] == start).any() else None, mask, told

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
        if self.config.memory_is_prefix:
            self._make_room(encoded, args, kwargs)
        return super().generate(None, *args, encoder_outputs=encoded, **kwargs)

    def _make_room(self, source: EncodedSource, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """The memory takes slots in the decoder's cache, which the stock loop knows nothing of."""
        options = given_options(self.generation_config, args[0] if args else kwargs.get("generation_config")) | kwargs
        if options.get("cache") is not None and options["cache"].get_seq_length():
            raise InputError("A captioner with a pretrained decoder cannot go on from a cache. Leave out `cache`.")
        if options.get("cache_implementation") and source.last_hidden_state is not None:
            prompt = options.get("decoder_input_ids")
            written = options.get("max_new_tokens") or options.get("max_length") or self.config.text_limit
            kwargs["max_cache_len"] = (
                source.last_hidden_state.shape[1] + written + (1 if prompt is None else prompt.shape[1])
            )
