"""Models made of parts: a decoder, ours or pretrained, and for the VAE and the captioner an encoder."""

import os
from dataclasses import fields
from typing import Any, ClassVar, Self, TypeAlias

import torch
from torch import Tensor, nn
from transformers import AutoModel, GenerationConfig, PreTrainedConfig, PreTrainedModel
from transformers.utils import ModelOutput

from .adapter import DecoderAdapter
from .base import NativeModel
from .configuration import CompositeConfig, EncoderDecoderBaseConfig, PretrainedLMConfig, TextEncoderConfig
from .decoder import DecoderForCausalLM
from .decoder_backends import backend_for
from .encoders import TextEncoder
from .errors import InputError
from .layers import all_given
from .pretrained import HUB_OPTIONS, load_part, position_count
from .text_model import CausalLM, TextModel

PartName: TypeAlias = str | os.PathLike[str] | PreTrainedConfig | dict[str, Any] | None


class CompositeModel(TextModel):
    config: CompositeConfig
    roles: ClassVar[dict[str, tuple[str, ...]]] = {"encoder": ("text encoder",), "decoder": ("decoder",)}
    native_parts: ClassVar[tuple[type[NativeModel], ...]] = (DecoderForCausalLM,)

    def __init__(self, config: CompositeConfig, decoder: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        self.backend_class = backend_for(config.decoder)
        self.decoder = self._new_part(config.decoder, self.backend_class.auto_class) if decoder is None else decoder
        config.decoder = self.decoder.config
        self.backend.adopt_head()
        self.adapter = self.backend.new_adapter()
        self.generation_config = GenerationConfig.from_model_config(config)

    def _new_part(self, config: PreTrainedConfig, auto_class: Any) -> PreTrainedModel:
        for native in self.native_parts:
            if isinstance(config, native.config_class):
                return native._from_config(config)
        return auto_class.from_config(config)

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, DecoderAdapter):
            module.reset()
        else:
            super()._init_weights(module)

    def pretrained_parts(self) -> dict[str, PreTrainedModel]:
        parts = {name: part for name, part in self.named_children() if isinstance(part, PreTrainedModel)}
        return {name: part for name, part in parts.items() if not isinstance(part, NativeModel)}

    def train(self, mode: bool = True) -> Self:
        """A frozen part stays in eval mode. So do pretrained batch statistics, which our small batches would spoil."""
        super().train(mode)
        for part in self.pretrained_parts().values():
            if not any(parameter.requires_grad for parameter in part.parameters()):
                part.eval()
            for module in part.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()
        return self

    def get_input_embeddings(self) -> nn.Module:
        return self.decoder.get_input_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.decoder.set_input_embeddings(value)

    def get_output_embeddings(self) -> nn.Module:
        return self.decoder.get_output_embeddings()

    def set_output_embeddings(self, value: nn.Module) -> None:
        self.decoder.set_output_embeddings(value)

    @classmethod
    def _from_parts(cls, given: dict[str, Any], options: dict[str, Any]) -> Self:
        # A config would keep any other name, an access token included, and save it.
        hub = {name: options.pop(name) for name in HUB_OPTIONS if name in options}
        if unknown := set(options) - {field.name for field in fields(cls.config_class)}:
            raise InputError(f"{cls.config_class.__name__} has no option {', '.join(sorted(unknown))}.")
        if any(isinstance(part, nn.Module) for part in given.values()):
            raise InputError(
                "Give each part as a Hub id, a folder or a config. Save a model in memory to a folder first."
            )
        loaded = {
            name: load_part(part, *cls.roles[name], **hub)
            for name, part in given.items()
            if isinstance(part, str | os.PathLike)
        }
        config = cls.config_class(**given | {name: part.config for name, part in loaded.items()}, **options)
        model = cls(config, **loaded).eval()
        model.backend.check_joined()
        return model


class PretrainedLanguageModel(CausalLM, CompositeModel):
    """A pretrained decoder on its own. `decoder` is the stock model."""

    config: PretrainedLMConfig

    def __init__(self, config: PretrainedLMConfig, decoder: PreTrainedModel | None = None) -> None:
        super().__init__(config, decoder)
        self.loss_type = "ForCausalLM"  # tells Trainer that labels are shifted, when it counts them
        self.post_init()

    @classmethod
    def from_decoder_pretrained(cls, decoder: str | os.PathLike[str], **options: Any) -> Self:
        return cls._from_parts({"decoder": decoder}, options)


class EncoderDecoderBase(CompositeModel):
    config: EncoderDecoderBaseConfig
    native_parts: ClassVar[tuple[type[NativeModel], ...]] = (DecoderForCausalLM, TextEncoder)
    pools_text: ClassVar[bool]  # whether `text_features` has a row for each text, or for each token

    def __init__(
        self,
        config: EncoderDecoderBaseConfig,
        encoder: PreTrainedModel | None = None,
        decoder: PreTrainedModel | None = None,
    ) -> None:
        shares_embeddings = isinstance(config.encoder, TextEncoderConfig)
        if shares_embeddings:
            backend_for(config.decoder).share_embeddings(config)
        super().__init__(config, decoder)
        self.encoder = self._new_part(config.encoder, AutoModel) if encoder is None else encoder
        config.encoder = self.encoder.config
        if shares_embeddings:
            table = self.decoder.get_input_embeddings()
            name = next(name for name, module in self.decoder.named_modules() if module is table)
            self._tied_weights_keys = {"encoder.embed_tokens.weight": f"decoder.{name}.weight"}
        if config.encoder_is_frozen:
            self.encoder.requires_grad_(False)
        # The encoder comes first, since an interrupted run's checkpoint numbers the weights in this order.
        self._modules["decoder"] = self._modules.pop("decoder")

    @classmethod
    def from_encoder_decoder_pretrained(
        cls, encoder: PartName = None, decoder: PartName = None, **options: Any
    ) -> Self:
        """A part is a Hub id, a folder, or the config of a fresh one. `options` are the config's or the Hub's."""
        return cls._from_parts({"encoder": encoder, "decoder": decoder}, options)

    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> Any:
        loaded = super().from_pretrained(*args, **kwargs)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        if model.frozen_encoder is not None:  # loading makes every weight trainable
            model.frozen_encoder.requires_grad_(False)
        return loaded

    @property
    def frozen_encoder(self) -> PreTrainedModel | None:
        """The part whose features can be computed once and stored."""
        return self.encoder if self.config.encoder_is_frozen else None

    @property
    def max_source_length(self) -> int:
        return int(min(position_count(self.encoder, self.backend.max_length), self.backend.max_source_length))

    def text_features(self, input_ids: Tensor | None, attention_mask: Tensor | None = None) -> Tensor:
        """What is taken from a text encoder, [rows, channels]. If that is frozen, they can be stored."""
        raise NotImplementedError

    def readable(self, input_ids: Tensor, attention_mask: Tensor | None) -> Tensor:
        """The mask of the tokens, or their embeddings, that a text encoder is to read."""
        if input_ids.is_floating_point():
            return all_given(input_ids, attention_mask)
        if isinstance(self.encoder, TextEncoder):
            return self.encoder.readable(input_ids, attention_mask)
        return input_ids != self.config.encoder.pad_token_id if attention_mask is None else attention_mask.bool()

    def read_text(self, inputs: Tensor, mask: Tensor, **options: Any) -> ModelOutput:
        """The output of a text encoder. `inputs` are tokens, or their embeddings."""
        if self.config.encoder_has_tokenizer and inputs.shape[1] > (limit := self.max_source_length):
            raise InputError(f"A text has {inputs.shape[1]} tokens, and the encoder reads up to {limit}. Shorten it.")
        given = {"inputs_embeds" if inputs.is_floating_point() else "input_ids": inputs}
        return self.encoder(**given, attention_mask=mask, **options)

    def _follow_resized_table(self, table: nn.Embedding) -> None:
        if isinstance(self.encoder, TextEncoder):
            self.encoder.config.vocab_size = self.config.encoder.vocab_size = table.num_embeddings
            self.encoder.resize_token_embeddings(table.num_embeddings, mean_resizing=False)
            self.tie_weights()
