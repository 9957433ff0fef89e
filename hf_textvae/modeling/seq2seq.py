"""A pretrained encoder-decoder, such as T5, BART or Marian, on our loss and our search."""

import os
from typing import Any, Self

from torch import Tensor, nn
from transformers import PreTrainedModel

from .composite import CompositeModel
from .configuration import PretrainedSeq2SeqConfig
from .errors import InputError
from .layers import Trace, one_of
from .source_conditioned import EncodedSource, SourceConditionedModel, pool_features


class PretrainedSeq2SeqModel(SourceConditionedModel, CompositeModel):
    """`decoder` is the whole stock model. It takes the stock tokenizer's tokens and labels, and gives its logits."""

    config: PretrainedSeq2SeqConfig
    roles = {"decoder": ("encoder-decoder",)}
    has_encoder_states = True

    def __init__(self, config: PretrainedSeq2SeqConfig, decoder: PreTrainedModel | None = None) -> None:
        super().__init__(config, decoder)
        self.post_init()

    @classmethod
    def from_seq2seq_pretrained(cls, name: str | os.PathLike[str], **options: Any) -> Self:
        """`name` is a Hub id or a folder. `options` are the Hub's."""
        return cls._from_parts({"decoder": name}, options)

    def get_encoder(self, modality: str | None = None) -> PreTrainedModel:
        return self.decoder.get_encoder()

    def encoder_blocks(self) -> nn.ModuleList:
        return next(module for module in self.get_encoder().children() if isinstance(module, nn.ModuleList))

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
        if encoder_outputs is not None:
            return EncodedSource(last_hidden_state=encoder_outputs[0], mask=attention_mask)
        if pixel_values is not None or features is not None:
            raise InputError("This model reads text, not images. Give it `input_ids` from its tokenizer.")
        one_of(input_ids, inputs_embeds)
        if attention_mask is None and input_ids is not None:
            attention_mask = input_ids != self.config.decoder.pad_token_id
        trace = trace or Trace()
        output = self.get_encoder()(
            input_ids=input_ids, attention_mask=attention_mask, inputs_embeds=inputs_embeds, **trace.arguments()
        )
        trace.take(output)
        states = output.last_hidden_state
        pooled = pool_features(states, None if attention_mask is None else attention_mask.bool())
        return EncodedSource(last_hidden_state=states, mask=attention_mask, pooled=pooled, **trace.outputs())

    def prepare_decoder_input_ids_from_labels(self, labels: Tensor) -> Tensor:
        return self.decoder.prepare_decoder_input_ids_from_labels(labels)
