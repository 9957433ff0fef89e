"""Which classes each of Transformers' Auto classes loads, in the package and from a checkpoint's own code."""

import importlib

import transformers

MODULE = "modeling_textvae"  # the file that a checkpoint carries

_CAUSAL = ("AutoModel", "AutoModelForCausalLM")
_SEQUENCE_TO_SEQUENCE = ("AutoModel", "AutoModelForSeq2SeqLM", "AutoModelForImageTextToText")
_FOR_TEXT_PAIRS: dict[str, tuple[str, ...]] = {
    "tokenization.CaptionerTokenizer": ("AutoTokenizer",),
    "processing.TextCaptionerProcessor": ("AutoProcessor",),
    "processing.TwoTokenizerCaptionerProcessor": ("AutoProcessor",),
}
# For each model type, its classes as "module.Class", with the Auto classes that load each.
AUTO_CLASSES: dict[str, dict[str, tuple[str, ...]]] = {
    "textvae": {
        "configuration.TextVAEConfig": ("AutoConfig",),
        "vae.TextVAEModel": ("AutoModel",),
        "vae.TextVAEForCausalLM": ("AutoModelForCausalLM",),
        "processing.TextVAEProcessor": ("AutoProcessor",),
    },
    "textvae_captioner": {
        "configuration.CaptionerConfig": ("AutoConfig",),
        "captioner.CaptionerModel": _SEQUENCE_TO_SEQUENCE,
        "processing.CaptionerProcessor": ("AutoProcessor",),
        **_FOR_TEXT_PAIRS,
    },
    "textvae_decoder": {"configuration.DecoderConfig": ("AutoConfig",), "decoder.DecoderForCausalLM": _CAUSAL},
    "textvae_pretrained_lm": {
        "configuration.PretrainedLMConfig": ("AutoConfig",),
        "composite.PretrainedLanguageModel": _CAUSAL,
    },
    "textvae_pretrained_seq2seq": {
        "configuration.PretrainedSeq2SeqConfig": ("AutoConfig",),
        "seq2seq.PretrainedSeq2SeqModel": ("AutoModel", "AutoModelForSeq2SeqLM"),
        **_FOR_TEXT_PAIRS,
    },
    "textvae_ngram": {"ngram.NgramConfig": ("AutoConfig",), "ngram.NgramForCausalLM": _CAUSAL},
    "textvae_autoencoder": {
        "autoencoder.AutoencoderConfig": ("AutoConfig",),
        "autoencoder.ArrayAutoencoder": ("AutoModel",),
    },
    "textvae_encoder": {"configuration.TextEncoderConfig": ("AutoConfig",), "encoders.TextEncoder": ("AutoModel",)},
    "textvae_pixel_encoder": {
        "configuration.PixelEncoderConfig": ("AutoConfig",),
        "encoders.PixelEncoder": ("AutoModel",),
    },
}
_NAMED_IN_THEIR_OWN_FILES = ("AutoProcessor", "AutoTokenizer")


def auto_map(model_type: str) -> dict[str, str]:
    """For `config.json`."""
    return {
        auto_class: f"{MODULE}.{path.split('.')[1]}"
        for path, auto_classes in AUTO_CLASSES[model_type].items()
        for auto_class in auto_classes
        if auto_class not in _NAMED_IN_THEIR_OWN_FILES
    }


def register() -> None:
    for model_type, paths in AUTO_CLASSES.items():
        for path, auto_classes in paths.items():
            module, name = path.split(".")
            own = getattr(importlib.import_module(f".{module}", __package__), name)
            for auto_class in auto_classes:
                # A saved processor or tokenizer is found by its class name, so it only needs a key of its own.
                key = model_type if auto_class == "AutoConfig" else getattr(own, "config_class", own)
                getattr(transformers, auto_class).register(key, own, exist_ok=True)
