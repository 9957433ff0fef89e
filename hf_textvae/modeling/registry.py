"""Registers the models with the Auto classes."""

from typing import Any

from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    AutoProcessor,
    AutoTokenizer,
)

from .autoencoder import ArrayAutoencoder, AutoencoderConfig
from .captioner import CaptionerModel
from .configuration import (
    CaptionerConfig,
    DecoderConfig,
    JoinedConfig,
    PixelEncoderConfig,
    PretrainedLMConfig,
    TextEncoderConfig,
    TextVAEConfig,
    VersionedConfig,
)
from .decoder import DecoderForCausalLM
from .encoder import PixelEncoder, TextEncoder
from .joined import PretrainedLanguageModel
from .ngram import NgramConfig, NgramForCausalLM
from .processing import CaptionerProcessor, TextCaptionerProcessor, TextVAEProcessor, TwoTokenizerCaptionerProcessor
from .tokenization import CaptionerTokenizer
from .vae import TextVAEForCausalLM, TextVAEModel

MODELS: dict[Any, dict[Any, Any]] = {
    TextEncoderConfig: {AutoModel: TextEncoder},
    PixelEncoderConfig: {AutoModel: PixelEncoder},
    DecoderConfig: dict.fromkeys((AutoModel, AutoModelForCausalLM), DecoderForCausalLM),
    PretrainedLMConfig: dict.fromkeys((AutoModel, AutoModelForCausalLM), PretrainedLanguageModel),
    NgramConfig: dict.fromkeys((AutoModel, AutoModelForCausalLM), NgramForCausalLM),
    AutoencoderConfig: {AutoModel: ArrayAutoencoder},
    TextVAEConfig: {AutoModel: TextVAEModel, AutoModelForCausalLM: TextVAEForCausalLM},
    CaptionerConfig: dict.fromkeys((AutoModel, AutoModelForSeq2SeqLM, AutoModelForImageTextToText), CaptionerModel),
}


def register() -> None:
    for config, models in MODELS.items():
        AutoConfig.register(config.model_type, config, exist_ok=True)
        for auto_class, model in models.items():
            auto_class.register(config, model, exist_ok=True)
    AutoTokenizer.register(CaptionerConfig, CaptionerTokenizer, exist_ok=True)
    AutoProcessor.register(CaptionerConfig, CaptionerProcessor, exist_ok=True)
    # A saved processor is looked up by its class name among the registered ones, under whichever config.
    AutoProcessor.register(TextEncoderConfig, TextCaptionerProcessor, exist_ok=True)
    AutoProcessor.register(JoinedConfig, TwoTokenizerCaptionerProcessor, exist_ok=True)
    AutoProcessor.register(VersionedConfig, TextVAEProcessor, exist_ok=True)
