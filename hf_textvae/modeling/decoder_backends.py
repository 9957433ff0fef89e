"""All that differs between kinds of decoder. Other code asks a model's `backend`, and never which kind it has."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, Cache, PreTrainedConfig

from .adapter import BLOCK_SHARE, DecoderAdapter
from .conditioning import UNCONDITIONED, Conditioning
from .configuration import (
    CompositeConfig,
    DecoderConfig,
    EncoderDecoderBaseConfig,
    TextEncoderConfig,
)
from .errors import InputError
from .layers import OutputProjection, Trace
from .seq2seq_steps import scaled_for_head
from .steppers import AttentionStepper, Seq2SeqStepper, Stepper, can_read_weights

if TYPE_CHECKING:
    from .text_model import TextModel

MAX_RELATIVE_POSITIONS = 2048  # T5's have no end, but the memory of its attention grows with their square


class DecoderBackend:
    """A view of a model, with no state of its own. As it stands, it serves a decoder that is our own code."""

    auto_class: Any = AutoModelForCausalLM  # that builds its decoder
    no_code_std = 0.3  # of a fresh vector that stands for no code
    tokenizer_kind = "of unknown kind"  # where its run does not say

    def __init__(self, model: "TextModel") -> None:
        self.model, self.decoder = model, model.get_decoder()

    @staticmethod
    def share_embeddings(config: EncoderDecoderBaseConfig) -> None:
        """Fit the config of a native text encoder to the decoder's table."""
        for name in ("vocab_size", "hidden_size") if config.tie_word_embeddings else ():
            if getattr(config.encoder, name) != getattr(config.decoder, name):
                raise InputError(f"The encoder and decoder share their embeddings, so give both one {name}.")

    @staticmethod
    def expect_encoder_states(config: CompositeConfig, expected: bool) -> None:
        config.decoder.add_cross_attention = expected

    def adopt_head(self) -> None:
        """Our losses and search take the logits from the head alone, so all that makes them must be in it."""

    def new_adapter(self) -> DecoderAdapter | None:
        """Weights of our own by which the decoder is conditioned, if it needs any."""
        return None

    def check_joined(self) -> None:
        """Once a fresh model has its decoder's weights."""

    def code_projection(self, size: int) -> nn.Linear:
        return nn.Linear(size, self.model.config.code_size, bias=False)

    def source_projection(self, channels: int, as_states: bool) -> nn.Linear | None:
        """From the encoder's width to the decoder's, where they need one."""
        width = self.decoder.config.hidden_size
        is_alike = channels == width and isinstance(self.model.config.encoder, TextEncoderConfig)
        return None if is_alike else nn.Linear(channels, width)

    def encoder_hidden_states(self, states: Tensor, source: Tensor | None) -> Tensor:
        """As the decoder is to get them. `source` is the tokens, or their embeddings, that they were made from."""
        return states

    def hidden_states(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.decoder.hidden_states(*args, **kwargs)

    def stepper(self) -> type[Stepper]:
        return Stepper

    def make_room(self, slots: int, options: dict[str, Any]) -> dict[str, Any]:
        """More arguments for `generate`, given its `options` and that many encoder states."""
        return {}

    @property
    def dropout_config(self) -> PreTrainedConfig:
        """The one that holds `dropout` and `word_dropout`."""
        return self.decoder.config

    @property
    def max_length(self) -> int:
        return int(self.decoder.config.max_position_embeddings)

    @property
    def max_source_length(self) -> float:
        return math.inf

    @property
    def max_new_tokens(self) -> float:
        """Our decoders can write past the length that they were trained on."""
        return math.inf

    def start_as_unigram_model(self, log_frequencies: Tensor) -> None:
        """That saves the first steps from learning it."""
        self.decoder.get_output_embeddings().bias.copy_(log_frequencies)

    def expected_tokens(self, frequencies: Tensor, predictions: Callable[[], Tensor]) -> Tensor:
        """How likely the model will find each token on average, from the data's frequencies or its own predictions."""
        return frequencies


class NativeBackend(DecoderBackend):
    def stepper(self) -> type[Stepper]:
        config = self.decoder.config
        has_full_attention = (config.mixer, config.window) == ("attention", 0)
        return AttentionStepper if has_full_attention and can_read_weights(self.decoder) else Stepper


class CausalLMBackend(DecoderBackend):
    """A pretrained causal language model. What conditions it starts at zero, so it loses none of what it knows."""

    no_code_std = 0.0
    tokenizer_kind = "pretrained"

    @staticmethod
    def share_embeddings(config: EncoderDecoderBaseConfig) -> None:
        config.encoder.embedding_size = config.decoder.hidden_size
        for name in ("vocab_size", "bos_token_id", "eos_token_id", "pad_token_id"):
            if isinstance(value := getattr(config.decoder, name, None), int):
                setattr(config.encoder, name, value)

    @staticmethod
    def expect_encoder_states(config: CompositeConfig, expected: bool) -> None:
        """It needs no new layers: they go before the text, as embeddings."""

    def new_adapter(self) -> DecoderAdapter:
        return DecoderAdapter(self.model.config, self.decoder)

    def check_joined(self) -> None:
        self.model.adapter.measure_scales(self.decoder)

    def code_projection(self, size: int) -> nn.Linear:
        return OutputProjection(size, self.model.config.code_size)

    def source_projection(self, channels: int, as_states: bool) -> nn.Linear:
        kind = OutputProjection if as_states and self._sees_source_tokens else nn.Linear
        return kind(channels, self.decoder.config.hidden_size)

    @property
    def _sees_source_tokens(self) -> bool:
        """A source in the decoder's own tokens is shown as those, plus what the encoder adds. So it can be copied."""
        return isinstance(self.model.config.encoder, TextEncoderConfig)

    def encoder_hidden_states(self, states: Tensor, source: Tensor | None) -> Tensor:
        states = states * (self.model.adapter.scales[0] / BLOCK_SHARE)  # to the size of its embeddings
        if not self._sees_source_tokens:
            return states
        if source is None:
            raise InputError("This model's decoder reads the source's tokens too. Give it `input_ids`.")
        return states + (source if source.is_floating_point() else self.decoder.get_input_embeddings()(source))

    def hidden_states(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.model.adapter(self.decoder, *args, **kwargs)

    def make_room(self, slots: int, options: dict[str, Any]) -> dict[str, Any]:
        """The encoder's states take slots in the cache, which the stock loop knows nothing of."""
        if options.get("cache") is not None and options["cache"].get_seq_length():
            raise InputError("A captioner with a pretrained decoder cannot go on from a cache. Leave out `cache`.")
        if not options.get("cache_implementation"):
            return {}
        prompt = options.get("decoder_input_ids")
        written = options.get("max_new_tokens") or options.get("max_length") or self.max_length
        return {"max_cache_len": slots + written + (1 if prompt is None else prompt.shape[1])}

    @property
    def dropout_config(self) -> PreTrainedConfig:
        return self.model.config

    @property
    def max_length(self) -> int:
        """A source that goes before the text may take half of the positions."""
        return super().max_length // (2 if self.model.has_encoder_states else 1)

    @property
    def max_source_length(self) -> float:
        return self.max_length if self.model.has_encoder_states else math.inf

    @property
    def max_new_tokens(self) -> float:
        return self.max_length - 1

    def start_as_unigram_model(self, log_frequencies: Tensor) -> None:
        """It knows better already."""

    def expected_tokens(self, frequencies: Tensor, predictions: Callable[[], Tensor]) -> Tensor:
        """It expects many tokens that the data lacks."""
        return (frequencies + predictions()) / 2


class Seq2SeqBackend(DecoderBackend):
    """A pretrained encoder-decoder, whose decoder attends to the states of its own encoder."""

    auto_class = AutoModelForSeq2SeqLM
    tokenizer_kind = "pretrained"

    @staticmethod
    def expect_encoder_states(config: CompositeConfig, expected: bool) -> None:
        raise InputError(f"A {config.decoder.model_type} model has its own encoder, and cannot be joined to another.")

    def adopt_head(self) -> None:
        if (bias := getattr(self.decoder, "final_logits_bias", None)) is not None:  # BART and Marian keep it apart
            self.decoder.get_output_embeddings().bias = nn.Parameter(bias[0].clone())
            self.decoder.final_logits_bias = torch.zeros_like(bias)

    def hidden_states(
        self,
        input_ids: Tensor | None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: Cache | None = None,
        *,
        inputs_embeds: Tensor | None = None,
        conditioning: Conditioning = UNCONDITIONED,
        trace: Trace | None = None,
    ) -> Tensor:
        trace = trace or Trace()
        output = self.decoder.get_decoder()(
            input_ids=input_ids,
            attention_mask=attention_mask,
            inputs_embeds=inputs_embeds,
            encoder_hidden_states=conditioning.encoder_hidden_states,
            encoder_attention_mask=conditioning.encoder_attention_mask,
            cache=cache,
            use_cache=cache is not None,
            **trace.arguments(),
        )
        trace.take(output)
        if trace.cross_attentions is not None:
            trace.cross_attentions += output.cross_attentions or ()
        return scaled_for_head(output.last_hidden_state, self.decoder.config)

    def stepper(self) -> type[Stepper]:
        return Seq2SeqStepper if can_read_weights(self.decoder) else Stepper

    @property
    def dropout_config(self) -> PreTrainedConfig:
        return self.model.config

    @property
    def max_length(self) -> int:
        return int(getattr(self.decoder.config, "max_position_embeddings", MAX_RELATIVE_POSITIONS))

    @property
    def max_new_tokens(self) -> float:
        return self.max_length - 1

    def start_as_unigram_model(self, log_frequencies: Tensor) -> None:
        """It knows better already."""


def backend_for(decoder: PreTrainedConfig) -> type[DecoderBackend]:
    if isinstance(decoder, DecoderConfig):
        return NativeBackend
    return Seq2SeqBackend if decoder.is_encoder_decoder else CausalLMBackend
