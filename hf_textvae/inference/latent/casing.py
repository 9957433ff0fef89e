"""Texts in the letter case that a model expects, whatever case they came in."""

from functools import cache

import regex
from tokenizers import Tokenizer

_LETTERS = regex.compile(r"(^|[ ])?((?<![\p{L}\p{M}]['’])(?<![\p{L}\p{M}])[\p{L}\p{M}]+)")


def in_usual_case(tokenizer: Tokenizer, texts: list[str]) -> list[str]:
    """Each word in the case that has the fewest tokens, and then the earliest, which are the commonest in training."""

    @cache
    def usual(space: str, word: str) -> str:
        forms = [space + form for form in (word, word.capitalize(), word.upper())]
        spellings = [tokenizer.encode(form, add_special_tokens=False).ids for form in forms]
        return min(zip(forms, spellings, strict=True), key=lambda pair: (len(pair[1]), sum(pair[1])))[0]

    return [_LETTERS.sub(lambda found: usual(found[1] or "", found[2]), text.lower()) for text in texts]
