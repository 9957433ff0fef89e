"""The captioner: the decoder, conditioned on an image or another text."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Cache, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput, Seq2SeqLMOutput
from transformers.utils import can_return_tuple

from .bridge import Bridge, pool_image
from .composite import EncoderDecoderBase
from .conditioning import Conditioning
from .configuration import CaptionerConfig
from .decoder import DecoderForCausalLM
from .decoder_backends import backend_for
from .encoders import PixelEncoder, TextEncoder
from .errors import InputError
from .layers import Trace, one_of
from .losses import IGNORED, per_token, token_cross_entropy
from .search_options import changed_options


@dataclass
class EncodedSource(BaseModelOutput):
    """A source that has crossed the bridge: `last_hidden_state` is its states or its code."""

    mask: Tensor | None = None


class CaptionerModel(EncoderDecoderBase):
    """Captions photographs, translates or summarises, according to its encoder."""

    config: CaptionerConfig
    roles = {"encoder": ("text encoder", "image encoder"), "decoder": ("decoder",)}
    task = "caption"
    description = "a captioner"
    native_parts = (DecoderForCausalLM, TextEncoder, PixelEncoder)
    pools_text = False

    def __init__(
        self, config: CaptionerConfig, encoder: PreTrainedModel | None = None, decoder: PreTrainedModel | None = None
    ) -> None:
        backend_for(config.decoder).expect_encoder_states(config, config.bridge == "attention")
        super().__init__(config, encoder, decoder)
        self.has_encoder_states = config.bridge == "attention"
        self.bridge = Bridge(config, self.backend)
        self.main_input_name = "pixel_values" if config.reads_images else "input_ids"
        self.post_init()

    def inner_layers(self) -> list[nn.Module]:
        return list(filter(None, [self.bridge.project]))

    def text_features(self, input_ids: Tensor | None, attention_mask: Tensor | None = None) -> Tensor:
        assert input_ids is not None
        mask = self.readable(input_ids, attention_mask)
        return self.read_text(input_ids, mask).last_hidden_state[mask]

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
        states = self.bridge(features, mask)
        if self.has_encoder_states:
            states = self.backend.encoder_hidden_states(states, input_ids if inputs_embeds is None else inputs_embeds)
        return EncodedSource(last_hidden_state=states, mask=mask, **trace.outputs())

    def condition(self, **source: Any) -> Conditioning:
        """`source` is as for `encode`."""
        return self._conditioning(self.encode(**source))

    def _conditioning(self, source: EncodedSource) -> Conditioning:
        if self.has_encoder_states:
            return Conditioning(encoder_hidden_states=source.last_hidden_state, encoder_attention_mask=source.mask)
        return Conditioning(code=source.last_hidden_state[:, 0])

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
