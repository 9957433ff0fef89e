"""Which sentence encoder a VAE gets unasked: the small English one, unless it cannot read the texts."""

from pathlib import Path

import regex
from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache

from ..modeling.errors import InputError
from ..modeling.pretrained import FROM_SCRATCH, ROLES, encoder_tokenizer

ENGLISH = ROLES["text encoder"][1]
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SAMPLED_TEXTS = 2000
MAX_FOREIGN_SHARE = 0.2
PATIENCE_SECONDS = 5

_LETTERS = regex.compile(r"[\p{L}\p{M}]+")
_LATIN = regex.compile(r"[\p{Latin}\p{M}]+")


def default_for(texts: list[str]) -> str:
    require_reachable(ENGLISH, "encoder")
    if foreign_share(texts, encoder_tokenizer(ENGLISH).get_vocab()) <= MAX_FOREIGN_SHARE:
        return ENGLISH
    require_reachable(MULTILINGUAL, "encoder")
    return MULTILINGUAL


def require_reachable(name: str, option: str) -> None:
    """One request. Without a network, a download is tried again and again before it fails."""
    if Path(name).is_dir() or isinstance(try_to_load_from_cache(name, "model.safetensors"), str):
        return
    try:
        get_hf_file_metadata(hf_hub_url(name, "config.json"), timeout=PATIENCE_SECONDS)
    except Exception as error:  # the HTTP client's own errors share no base with OSError
        raise InputError(
            f"The {option} {name} is not on this machine, and could not be fetched from the Hugging Face Hub "
            f"({type(error).__name__}). Connect, or pass `{option}='{FROM_SCRATCH}'` to train without it."
        ) from error


def foreign_share(texts: list[str], vocabulary: dict[str, int]) -> float:
    """Of the texts, those with most of their letters in words that the English vocabulary does not have whole."""

    def is_foreign(text: str) -> bool:
        words = _LETTERS.findall(text.lower())
        known = sum(len(word) for word in words if word in vocabulary and _LATIN.fullmatch(word))
        return 2 * known < sum(map(len, words))

    return sum(map(is_foreign, texts)) / len(texts)
