"""Keeping words out of what a model writes, in any letter case and however its tokens spell them."""

from collections.abc import Sequence

import numpy as np
import regex
from tokenizers import Tokenizer

from .words import UNSPACED

SAMPLED_FROM = 50  # the best tokens; Transformers' default
_LETTER = rf"[\w--[{UNSPACED}]]"


class BannedWords:
    """Forbids the token that would complete one. `bad_words_ids` bans one spelling, and the model finds another.

    So a longer word is barred too if its tokens pass through a banned one, as "cat" and "ch" would.
    """

    def __init__(self, words: Sequence[str], tokenizer: Tokenizer, num_beams: int, do_sample: bool) -> None:
        self.tokenizer = tokenizer
        self.candidates = SAMPLED_FROM if do_sample else 2 * num_beams  # of a row, that the search can choose from
        self.pattern = regex.compile("|".join(map(_whole, words)), regex.IGNORECASE | regex.VERSION1)
        self.reach = max(len(word.encode()) for word in words) + 1  # in tokens, were each a byte

    def forbid(self, written: np.ndarray, scores: np.ndarray) -> None:
        """In place. `written` is [rows, tokens], and `scores` [rows, vocabulary]."""
        tails, count = written[:, -self.reach :].tolist(), min(self.candidates, scores.shape[1])
        before = [len(self.pattern.findall(text)) for text in self.tokenizer.decode_batch(tails)]
        tried: set[tuple[int, int]] = set()
        while True:
            best = scores.argpartition(-count)[:, -count:].tolist()
            fresh = [(row, token) for row, own in enumerate(best) for token in own if (row, token) not in tried]
            texts = self.tokenizer.decode_batch([[*tails[row], token] for row, token in fresh])
            banned = [
                (row, token)
                for (row, token), text in zip(fresh, texts, strict=True)
                if len(self.pattern.findall(text)) > before[row]
            ]
            if not banned:
                return
            tried.update(fresh)
            rows, tokens = zip(*banned, strict=True)
            scores[list(rows), list(tokens)] = -np.inf


def _whole(word: str) -> str:
    """A pattern for a word or phrase that is no part of a longer word."""
    start, end = (bool(regex.match(_LETTER, edge, regex.VERSION1)) for edge in (word[0], word[-1]))
    return rf"(?<!{_LETTER})" * start + r"\s+".join(map(regex.escape, word.split())) + rf"(?!{_LETTER})" * end
