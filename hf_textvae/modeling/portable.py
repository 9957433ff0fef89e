"""This subpackage as one file, which a checkpoint carries so that it runs where hf_textvae is not installed."""

import re
from pathlib import Path

MODULE = "modeling_textvae"
_SIBLING_IMPORT = re.compile(r"^from \.(\w+) import (?:\([^)]*\)|.*)\n", re.MULTILINE)

_CAUSAL = ("AutoModel", "AutoModelForCausalLM")
_CLASSES = {
    "textvae": {
        "AutoConfig": "TextVAEConfig",
        "AutoModel": "TextVAEModel",
        "AutoModelForCausalLM": "TextVAEForCausalLM",
    },
    "textvae_decoder": {"AutoConfig": "DecoderConfig"} | dict.fromkeys(_CAUSAL, "DecoderForCausalLM"),
    "textvae_pretrained_lm": {"AutoConfig": "PretrainedLMConfig"} | dict.fromkeys(_CAUSAL, "PretrainedLanguageModel"),
    "textvae_captioner": {"AutoConfig": "CaptionerConfig"}
    | dict.fromkeys(("AutoModel", "AutoModelForSeq2SeqLM", "AutoModelForImageTextToText"), "CaptionerModel"),
    "textvae_ngram": {"AutoConfig": "NgramConfig"} | dict.fromkeys(_CAUSAL, "NgramForCausalLM"),
    "textvae_autoencoder": {"AutoConfig": "AutoencoderConfig", "AutoModel": "ArrayAutoencoder"},
    "textvae_encoder": {"AutoConfig": "TextEncoderConfig", "AutoModel": "TextEncoder"},
    "textvae_pixel_encoder": {"AutoConfig": "PixelEncoderConfig", "AutoModel": "PixelEncoder"},
}


def auto_map(model_type: str) -> dict[str, str]:
    return {auto_class: f"{MODULE}.{name}" for auto_class, name in _CLASSES[model_type].items()}


def portable_source() -> str:
    """The modules one after another, each after those it imports. So no two may define the same name."""
    here = Path(__file__)
    if here.stem == MODULE:
        return here.read_text("utf-8")
    parts: dict[str, str] = {}

    def add(module: str) -> None:
        if module not in parts:
            source = here.with_name(f"{module}.py").read_text("utf-8")
            for imported in _SIBLING_IMPORT.findall(source):
                add(imported)
            parts[module] = f"# ---- {module} ----\n" + _SIBLING_IMPORT.sub("", source)

    for module in ("versions", "vae", "captioner", "ngram", "autoencoder", "processing"):
        add(module)
    return "# Generated from hf_textvae.modeling when the model was saved. Apache-2.0.\n\n" + "\n\n".join(
        parts.values()
    )
