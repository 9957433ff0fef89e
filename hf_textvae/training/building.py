"""A fresh model and its processor, from hyperparameters."""

import os
from dataclasses import dataclass
from typing import Any

from transformers import AutoImageProcessor, GenerationConfig, ViTImageProcessorPil

from ..data.tokens import TokenRows
from ..modeling.captioner import CaptionerModel
from ..modeling.configuration import DecoderConfig, PixelEncoderConfig
from ..modeling.decoder import DecoderForCausalLM
from ..modeling.joined import PretrainedLanguageModel
from ..modeling.pretrained import loading
from ..modeling.processing import (
    CaptionerProcessor,
    TextCaptionerProcessor,
    TextVAEProcessor,
    TwoTokenizerCaptionerProcessor,
)
from ..modeling.vae import TextVAEModel
from .settings import Hyperparameters

PRETRAINED_SIDE = 224
MIXER_OPTIONS = ("mixer", "window", "dilation")


@dataclass(frozen=True)
class Parts:
    """The names of the pretrained parts; None stands for a native one."""

    encoder: str | None
    decoder: str | None
    has_images: bool


def build_model(task: str, chosen: Hyperparameters, tokenizer: Any, parts: Parts) -> Any:
    stack: dict[str, Any] = {
        "vocab_size": len(tokenizer),
        "hidden_size": chosen.hidden_size,
        "num_attention_heads": chosen.heads,
        "max_position_embeddings": chosen.max_length,
    }
    text_encoder = stack | {"num_hidden_layers": chosen.encoder_layers, "mixer": chosen.encoder_mixer}
    native_encoder = PixelEncoderConfig() if parts.has_images else text_encoder
    native_decoder = stack | {name: getattr(chosen, name) for name in MIXER_OPTIONS}
    native_decoder["num_hidden_layers"] = chosen.decoder_layers
    if task == "lm":
        if parts.decoder is None:
            return DecoderForCausalLM(DecoderConfig(**native_decoder))
        model = PretrainedLanguageModel.from_decoder_pretrained(parts.decoder)
    else:
        kind, options = (
            (TextVAEModel, ("latent_size", "prior_components"))
            if task == "vae"
            else (CaptionerModel, ("bridge", "grid_size"))
        )
        model = kind.from_encoder_decoder_pretrained(
            parts.encoder or native_encoder,
            parts.decoder or native_decoder,
            **{name: getattr(chosen, name) for name in options},
        )
    return model


def text_processor(task: str, tokenizer: Any, encoder_tokenizer: Any) -> Any:
    if encoder_tokenizer is None:
        return TextCaptionerProcessor(tokenizer) if task == "caption" else tokenizer
    return (TwoTokenizerCaptionerProcessor if task == "caption" else TextVAEProcessor)(tokenizer, encoder_tokenizer)


def image_processor(tokenizer: Any, encoder: Any, name: str | None) -> CaptionerProcessor:
    """The whole picture is squeezed into a square: a centre crop would cut off things that captions mention."""
    mean = deviation = [0.5] * 3
    if name is not None:
        with loading(name, "image encoder"):
            stock = AutoImageProcessor.from_pretrained(os.path.expanduser(name), backend="pil", trust_remote_code=False)
        mean, deviation = stock.image_mean, stock.image_std
    # DINOv2 adapts its positions to any size; others must have the size they were trained at.
    side = PRETRAINED_SIDE if "dino" in encoder.model_type else getattr(encoder, "image_size", PRETRAINED_SIDE)
    size = {"height": side, "width": side}
    return CaptionerProcessor(
        ViTImageProcessorPil(size=size, resample=3, image_mean=mean, image_std=deviation), tokenizer
    )


def set_regularisation(model: Any, chosen: Hyperparameters) -> None:
    """These are read from the configs on each pass, so they apply to a loaded model as to a fresh one."""
    decoder = model.get_decoder().config
    holder = decoder if isinstance(decoder, DecoderConfig) else model.config
    holder.dropout, holder.word_dropout = chosen.dropout, chosen.word_dropout
    if hasattr(encoder := getattr(model.config, "encoder", None), "word_dropout"):
        encoder.dropout = chosen.dropout  # type: ignore[union-attr]
    if isinstance(model, TextVAEModel):
        for name in ("free_bits", "input_noise", "no_code_share", "mean_code_share", "prior_spread"):
            setattr(model.config, name, getattr(chosen, name))


def generation_config(task: str, tokenizer: Any, texts: TokenRows, most_tokens: float) -> GenerationConfig:
    """States all that a pipeline would otherwise fill in with its own defaults."""
    common = {
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.pad_token_id,
        "max_new_tokens": int(min(texts.lengths.max() + 8, most_tokens)),
    }
    if task == "caption":
        return GenerationConfig(**common, decoder_start_token_id=tokenizer.bos_token_id, do_sample=False, num_beams=5)
    return GenerationConfig(**common, do_sample=True, temperature=0.7, top_k=50)
