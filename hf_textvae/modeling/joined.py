"""What the VAE and the captioner share: an encoder joined to the decoder."""

from typing import Any

from torch import Tensor, nn
from transformers import AutoModel, GenerationConfig

from .base import NativeModel
from .configuration import JoinedConfig, PixelEncoderConfig, TextEncoderConfig
from .decoder import DecoderForCausalLM
from .encoder import PixelEncoder, TextEncoder
from .generation import SearchingGenerationMixin


class JoinedModel(NativeModel, SearchingGenerationMixin):
    def __init__(self, config: JoinedConfig) -> None:
        super().__init__(config)
        if isinstance(config.encoder, TextEncoderConfig):
            self.encoder = TextEncoder._from_config(config.encoder)
            self._tied_weights_keys = {"encoder.embed_tokens.weight": "decoder.embed_tokens.weight"}
        elif isinstance(config.encoder, PixelEncoderConfig):
            self.encoder = PixelEncoder._from_config(config.encoder)
        else:
            self.encoder = AutoModel.from_config(config.encoder).requires_grad_(False)
        self.decoder: DecoderForCausalLM = DecoderForCausalLM._from_config(config.decoder)
        self.generation_config = GenerationConfig.from_model_config(config)

    def hidden_states(self, *args: Any, **kwargs: Any) -> Tensor:
        """The input of the head; see the native decoder's."""
        return self.decoder.hidden_states(*args, **kwargs)

    def get_input_embeddings(self) -> nn.Module:
        return self.decoder.embed_tokens

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.decoder.set_input_embeddings(value)

    def get_output_embeddings(self) -> nn.Module:
        return self.decoder.lm_head

    def set_output_embeddings(self, value: nn.Module) -> None:
        self.decoder.set_output_embeddings(value)
