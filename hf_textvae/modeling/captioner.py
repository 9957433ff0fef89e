"""The captioner: the decoder, conditioned on an image or another text."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedModel

from .bridge import Bridge, pool_image
from .composite import EncoderDecoderBase
from .configuration import CaptionerConfig
from .decoder import DecoderForCausalLM
from .decoder_backends import backend_for
from .encoders import PixelEncoder, TextEncoder
from .errors import InputError
from .layers import Trace, norm, one_of
from .losses import IGNORED
from .source_conditioned import EncodedSource, SourceConditionedModel, pool_features


class CaptionerModel(SourceConditionedModel, EncoderDecoderBase):
    """Captions photographs, translates or summarises, according to its encoder."""

    config: CaptionerConfig
    roles = {"encoder": ("text encoder", "image encoder"), "decoder": ("decoder",)}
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
        assert features is not None
        states = self.bridge(features, mask)
        if self.has_encoder_states:
            states = self.backend.encoder_hidden_states(states, input_ids if inputs_embeds is None else inputs_embeds)
        return EncodedSource(
            last_hidden_state=states, mask=mask, pooled=pool_features(norm(features), mask), **trace.outputs()
        )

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
