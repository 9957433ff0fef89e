"""A text VAE and a captioner for Hugging Face Transformers. Importing this registers them; it starts nothing."""

from .api.autoencoder import Autoencoder
from .api.base import LanguageModel
from .api.captioner import Captioner
from .api.entry import evaluate, load, train
from .api.vae import TextVAE
from .data.collator import TextVAECollator
from .inference.pipeline import register_pipeline
from .modeling.auto import register
from .modeling.captioner import CaptionerModel
from .modeling.composite import PretrainedLanguageModel
from .modeling.configuration import CaptionerConfig, DecoderConfig, PixelEncoderConfig, TextEncoderConfig, TextVAEConfig
from .modeling.decoder import DecoderForCausalLM
from .modeling.errors import InputError, PushError
from .modeling.ngram import NgramForCausalLM
from .modeling.posterior import Posterior
from .modeling.pretrained import decoder_tokenizer, encoder_tokenizer
from .modeling.processing import (
    CaptionerProcessor,
    TextCaptionerProcessor,
    TextVAEProcessor,
    TwoTokenizerCaptionerProcessor,
)
from .modeling.seq2seq import PretrainedSeq2SeqModel
from .modeling.vae import TextVAEForCausalLM, TextVAEModel

__version__ = "0.1.0"
__all__ = [
    "Autoencoder",
    "Captioner",
    "CaptionerConfig",
    "CaptionerModel",
    "CaptionerProcessor",
    "DecoderConfig",
    "DecoderForCausalLM",
    "InputError",
    "LanguageModel",
    "NgramForCausalLM",
    "PixelEncoderConfig",
    "Posterior",
    "PretrainedLanguageModel",
    "PretrainedSeq2SeqModel",
    "PushError",
    "TextCaptionerProcessor",
    "TextEncoderConfig",
    "TextVAE",
    "TextVAECollator",
    "TextVAEConfig",
    "TextVAEForCausalLM",
    "TextVAEModel",
    "TextVAEProcessor",
    "TwoTokenizerCaptionerProcessor",
    "decoder_tokenizer",
    "encoder_tokenizer",
    "evaluate",
    "load",
    "train",
]

register()
register_pipeline()
