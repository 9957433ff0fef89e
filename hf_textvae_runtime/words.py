"""Words, in any script. Where a script has no spaces between them, each character counts as one."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import regex
from xxhash import xxh3_64_intdigest

HAN = r"\p{Han}"
OTHER_UNSPACED = r"\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
UNSPACED = HAN + OTHER_UNSPACED + "ー"

WORD = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[^\s{UNSPACED}]+")  # vowel and tone marks stay with their letter
_PUNCTUATION = regex.compile(r"[\p{P}$+<=>^`|~＄＋＜＝＞＾｀｜～]")


def split_words(text: str) -> list[str]:
    return text.split() if text.isascii() else WORD.findall(text)


def plain_words(text: str) -> list[str]:
    """Lower case and without punctuation, as caption papers score."""
    return split_words(_PUNCTUATION.sub(" ", text.lower()))


def ngram_counts[Item](items: Sequence[Item], order: int) -> Counter[tuple[Item, ...]]:
    return Counter(zip(*(items[start:] for start in range(order)), strict=False))


def hashes(texts: Iterable[str]) -> np.ndarray:
    return np.fromiter((xxh3_64_intdigest(text.encode()) for text in texts), np.uint64)
