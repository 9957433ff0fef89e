"""Sentences and words as places in a text, so that all between them can be left as it is."""

from collections.abc import Callable
from itertools import pairwise

import regex

from .words import UNSPACED

Span = tuple[int, int]  # of characters

MAX_SENTENCE = 240  # characters; a longer one is taken in parts, so that time is linear in a text's length
_LETTER = rf"[\w--[{UNSPACED}]]"
# An address, a word or number with the marks inside it, or any other one character.
_WORD = regex.compile(
    rf"https?://\S+|[\w.+-]{{1,64}}@[\w.-]*\w|<\p{{L}}{{1,16}}>"
    rf"|['’]?{_LETTER}+(?:(?:['’-]|(?<=\d)[.,:/](?=\d)){_LETTER}+)*|(?=\S)\X",
    regex.VERSION1,
)
_END = r"""(?:(?<!\b\p{Lu}\p{Ll}?)[.!?…؟।]+["'”’)\]]*(?=\s|\Z)|[。！？]+[」”]*)(?!\s?[.!?])"""  # not "Dr." or "J."
_SENTENCE = regex.compile(
    rf"\S(?:.{{4,{MAX_SENTENCE}}}?{_END}|.{{0,{MAX_SENTENCE}}}(?<=\S)(?=\s|\Z)|.{{0,{MAX_SENTENCE}}})"
)
_NAME = regex.compile(r"(?!I['’])\p{Lu}.*\p{Ll}")
_OPENERS = {"", *'.!?:-–—*•("“„«¿¡'}
_SPACES = regex.compile(r"\s+")
_UNSPACED = regex.compile(f"[{UNSPACED}]")


def sentence_spans(text: str) -> list[Span]:
    return [found.span() for found in _SENTENCE.finditer(text)]


def word_spans(text: str) -> list[Span]:
    """A punctuation mark counts as a word."""
    return [found.span() for found in _WORD.finditer(text)]


def words_of(text: str) -> list[str]:
    return _WORD.findall(text)


def without_words(text: str, is_unwanted: Callable[[str], bool]) -> str:
    """One space is left wherever there were any."""
    return _SPACES.sub(" ", _WORD.sub(lambda found: "" if is_unwanted(found[0]) else found[0], text))


def is_word(word: str) -> bool:
    return any(map(str.isalnum, word))


def gap_before(word: str) -> str:
    return "" if _UNSPACED.match(word) else " "


def is_a_figure(word: str) -> bool:
    """A number or an address."""
    return any(map(str.isdigit, word)) or "@" in word[1:] or "://" in word


def are_facts(words: list[str]) -> list[bool]:
    """Figures and, by their capitals, names. "I'm" and "GREAT" are none, nor is a word that starts a clause."""
    return [
        is_a_figure(word) or (before not in _OPENERS and bool(_NAME.match(word)))
        for before, word in pairwise(["", *words])
    ]
