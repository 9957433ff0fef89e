"""A fresh model and its processor, from hyperparameters."""

from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoImageProcessor, AutoModel, GenerationConfig, ViTImageProcessorPil
from transformers.utils import logging

from ..data.tokens import TokenRows
from ..evaluation.counting import token_frequencies
from ..modeling.captioner import CaptionerModel
from ..modeling.configuration import CaptionerConfig, DecoderConfig, PixelEncoderConfig, TextVAEConfig
from ..modeling.decoder import DecoderForCausalLM
from ..modeling.errors import InputError
from ..modeling.processing import CaptionerProcessor, TextCaptionerProcessor
from ..modeling.vae import TextVAEModel
from .settings import Hyperparameters

DEFAULT_IMAGE_ENCODER = "facebook/dinov2-small"
FROM_SCRATCH = "scratch"
PRETRAINED_SIDE = 224


def build_model(task: str, chosen: Hyperparameters, tokenizer: Any, image_encoder: str | None) -> tuple[Any, Any]:
    """The model, and the tokenizer or processor that is saved with it."""
    stack = {
        "vocab_size": len(tokenizer),
        "hidden_size": chosen.hidden_size,
        "num_attention_heads": chosen.heads,
        "max_position_embeddings": chosen.max_length,
    }
    encoder, decoder = (
        stack | {"num_hidden_layers": chosen.encoder_layers},
        stack | {"num_hidden_layers": chosen.decoder_layers},
    )
    if task == "lm":
        return DecoderForCausalLM(DecoderConfig(**decoder)), tokenizer
    if task == "vae":
        latent = {"latent_size": chosen.latent_size, "prior_components": chosen.prior_components}
        return TextVAEModel(TextVAEConfig(encoder=encoder, decoder=decoder, **latent)), tokenizer

    def captioner(source_encoder: Any) -> CaptionerModel:
        return CaptionerModel(
            CaptionerConfig(encoder=source_encoder, decoder=decoder, bridge=chosen.bridge, grid_size=chosen.grid_size)
        )

    if image_encoder is None:
        return captioner(encoder), TextCaptionerProcessor(tokenizer)
    if image_encoder == FROM_SCRATCH:
        pixels = PixelEncoderConfig()
        return captioner(pixels), CaptionerProcessor(
            _image_processor(pixels.image_size, [0.5] * 3, [0.5] * 3), tokenizer
        )
    pretrained, stock = _load_image_encoder(image_encoder)
    model = captioner(pretrained.config)
    model.encoder.load_state_dict(pretrained.state_dict())
    # DINOv2 adapts its positions to any size; others must have the size they were trained at.
    side = (
        PRETRAINED_SIDE
        if "dino" in pretrained.config.model_type
        else getattr(pretrained.config, "image_size", PRETRAINED_SIDE)
    )
    return model, CaptionerProcessor(_image_processor(side, stock.image_mean, stock.image_std), tokenizer)


def _image_processor(side: int, mean: Any, deviation: Any) -> ViTImageProcessorPil:
    """The whole picture is squeezed into a square: a centre crop would cut off things that captions mention."""
    return ViTImageProcessorPil(size={"height": side, "width": side}, resample=3, image_mean=mean, image_std=deviation)


def _load_image_encoder(name: str) -> tuple[Any, Any]:
    way_out = f"Give --encoder an image model such as {DEFAULT_IMAGE_ENCODER}, or `{FROM_SCRATCH}`."
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # a classifier's head is left behind on purpose
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if not hasattr(config, "num_channels"):
            raise InputError(f"{name} is a {config.model_type} model, not an image encoder. {way_out}")
        model = AutoModel.from_pretrained(name, dtype=torch.float32, use_safetensors=True, trust_remote_code=False)
        return model, AutoImageProcessor.from_pretrained(name, backend="pil", trust_remote_code=False)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"The encoder {name} could not be loaded: {str(error).splitlines()[0]} {way_out}") from error
    finally:
        logging.set_verbosity(verbosity)


def set_regularisation(model: Any, chosen: Hyperparameters) -> None:
    """These are read from the configs on each pass, so they apply to a loaded model as to a fresh one."""
    decoder = model.get_decoder().config
    decoder.dropout, decoder.word_dropout = chosen.dropout, chosen.word_dropout
    if hasattr(encoder := getattr(model.config, "encoder", None), "word_dropout"):
        encoder.dropout = chosen.dropout  # type: ignore[union-attr]
    if isinstance(model, TextVAEModel):
        for name in ("free_bits", "input_noise", "no_code_share", "mean_code_share", "prior_spread"):
            setattr(model.config, name, getattr(chosen, name))


@torch.no_grad()
def start_from_frequencies(model: Any, texts: TokenRows) -> None:
    """Begin as a unigram model, which saves the first steps from learning that."""
    bias = model.get_output_embeddings().bias
    bias.copy_(torch.from_numpy(np.log(token_frequencies(texts, len(bias)))))


def generation_config(task: str, tokenizer: Any, texts: TokenRows) -> GenerationConfig:
    """States all that a pipeline would otherwise fill in with its own defaults."""
    common = {
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.pad_token_id,
        "max_new_tokens": int(texts.lengths.max()) + 8,
    }
    if task == "caption":
        return GenerationConfig(**common, decoder_start_token_id=tokenizer.bos_token_id, do_sample=False, num_beams=5)
    return GenerationConfig(**common, do_sample=True, temperature=0.7, top_k=50)
