"""Keeping words out of what a model writes, in any letter case and however its tokens spell them."""

from collections.abc import Sequence

import regex
import torch
from tokenizers import Tokenizer
from torch import Tensor
from transformers import LogitsProcessor

from ..data.words import UNSPACED

_LETTER = rf"[\w--[{UNSPACED}]]"


class BannedWords(LogitsProcessor):
    """Forbids the token that would complete one. `bad_words_ids` bans one spelling, and the model finds another.

    So a longer word is barred too if its tokens pass through a banned one, as "cat" and "ch" would.
    """

    def __init__(self, words: Sequence[str], tokenizer: Tokenizer, candidates: int) -> None:
        """`candidates` are the best tokens of each row that the search can choose from."""
        self.tokenizer, self.candidates = tokenizer, candidates
        self.pattern = regex.compile("|".join(map(_whole, words)), regex.IGNORECASE | regex.VERSION1)
        self.reach = max(len(word.encode()) for word in words) + 1  # in tokens, were each a byte

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        tails, scores = input_ids[:, -self.reach :].tolist(), scores.clone()
        before = [len(self.pattern.findall(text)) for text in self.tokenizer.decode_batch(tails)]
        tried: set[tuple[int, int]] = set()
        while True:
            best = scores.topk(min(self.candidates, scores.shape[1])).indices.tolist()
            fresh = [(row, token) for row, own in enumerate(best) for token in own if (row, token) not in tried]
            texts = self.tokenizer.decode_batch([[*tails[row], token] for row, token in fresh])
            banned = [
                (row, token)
                for (row, token), text in zip(fresh, texts, strict=True)
                if len(self.pattern.findall(text)) > before[row]
            ]
            if not banned:
                return scores
            tried.update(fresh)
            rows, tokens = zip(*banned, strict=True)
            scores[list(rows), list(tokens)] = -torch.inf

    def for_inputs(self, input_ids: Tensor, scores: Tensor, inputs: Tensor) -> Tensor:
        return self(input_ids, scores)


def _whole(word: str) -> str:
    """A pattern for a word or phrase that is no part of a longer word."""
    start, end = (bool(regex.match(_LETTER, edge, regex.VERSION1)) for edge in (word[0], word[-1]))
    return rf"(?<!{_LETTER})" * start + r"\s+".join(map(regex.escape, word.split())) + rf"(?!{_LETTER})" * end
