"""Whether a text says what its source says, by all that their words can tell."""

from itertools import combinations, groupby

import torch

from .lexicon import Kind, Lexicon, Source, Word, negations, stutters

SYNONYM = 0.55  # the cosine of two words
NEAR_REPEAT = 0.7


def is_faithful(source: Source, text: str, words: list[Word], lexicon: Lexicon) -> bool:
    """It has the same numbers, names and negations, and each key word or a synonym of it, once."""
    had, has = [word.form for word in source.words], [word.form for word in words]
    if not words or _facts(words) != _facts(source.words) or negations(text) != negations(source.text):
        return False
    if stutters(had, has) or _swaps_roles(source, had, has) or _swaps_owners(had, has):
        return False
    if not source.key_words:
        return True
    keys = lexicon.vectors(source.key_words)
    before, after = keys @ lexicon.vectors(source.words).T, keys @ lexicon.vectors(words).T
    # A word that the source has already, for something else, is no synonym: "butter instead of oil".
    may_stand_in = torch.tensor([[form == key.form or form not in had for form in has] for key in source.key_words])
    is_covered = ((after >= SYNONYM) & may_stand_in).any(1)
    return bool((is_covered & ((after >= NEAR_REPEAT).sum(1) <= (before >= NEAR_REPEAT).sum(1))).all())


def is_a_tweak(source: Source, words: list[Word]) -> bool:
    """The source with another end, or with one small word exchanged. That is seldom a paraphrase, and often a slip."""
    had, has = [word.form for word in source.words], [word.form for word in words]
    differing = [word for word, form in zip(source.words, has, strict=False) if word.form != form]
    return not differing or (len(had) == len(has) and len(differing) == 1 and differing[0] not in source.key_words)


def adds_a_subject(source: Source, written: Source, lexicon: Lexicon) -> bool:
    """Whether it has a key word that is like none of the source's words."""
    if not (written.key_words and source.words):
        return False
    return bool(((lexicon.vectors(written.key_words) @ lexicon.vectors(source.words).T).amax(1) < SYNONYM).any())


def _facts(words: list[Word]) -> tuple[list[str], list[str]]:
    """Its numbers in their order, and its names, of one word or more, in any."""
    numbers = [word.form for word in words if word.kind == Kind.NUMBER]
    runs = groupby(words, lambda word: word.kind)
    return numbers, sorted(" ".join(word.form for word in run) for kind, run in runs if kind == Kind.NAME)


def _swaps_owners(had: list[str], has: list[str]) -> bool:
    """To a sentence encoder, "my name" and "your name" are nearly the same."""
    before, after = ({"my", "your"} & set(words) for words in (had, has))
    return bool(before - after and after - before)


def _swaps_roles(source: Source, had: list[str], has: list[str]) -> bool:
    """Whether two words change their order, and one takes the other's place: "from savings to checking"."""
    before, now_before = (dict(zip(words[1:], words, strict=False)) for words in (had, has))
    kept = dict.fromkeys(
        word.form
        for word in source.words
        if word.form in has and (word.kind or len(word.form) > 3 or word in source.key_words)
    )
    return any(
        has.index(second) < has.index(first)
        and (now_before.get(first, "") == before.get(second) or now_before.get(second, "") == before.get(first))
        for first, second in combinations(kept, 2)
    )
