"""A logits processor by which the decoder spells a source's names and numbers, and no others."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from .lexicon import Kind, Lexicon, Source

GOING_ON = -0.2  # the log-probability of the next token of a name or number
UNFINISHED = 4.0  # nats for breaking one off, or ending a text that lacks it
REPEATED = 2.0  # nats for a token that the text has already
FORBIDDEN = 30.0
MAX_SPAN = 16  # tokens


@dataclass
class Span:
    """A name or number of the source, or else one token."""

    tokens: list[int]
    kind: Kind = Kind.ORDINARY
    is_key: bool = False


class Marks(NamedTuple):
    """Of each token of each source, [sources, length]. Padding is all zeros."""

    tokens: Tensor
    kinds: Tensor  # of its span
    is_key: Tensor
    offsets: Tensor  # in its span
    lasts: Tensor  # the place of its span's last token
    copies: Tensor  # of its span in the source, up to this one


class KeepFacts:
    """Where the decoder would write some name, it gets the source's; and the same for numbers.

    A decoder that has seen a few thousand texts knows where a name goes, but cannot spell one from its meaning.
    `pull`, in nats, favours the source's key words and the order of its tokens.
    """

    def __init__(self, lexicon: Lexicon, sources: list[Source], pull: float) -> None:
        model, self.pull = lexicon.model, pull
        rows = [_marks(_spans(lexicon, source)) for source in sources]
        self.marks = Marks(*pad_sequence(rows, batch_first=True).to(model.device).unbind(2))
        self.longest_span = int(self.marks.offsets.max()) + 1
        self.vocabulary = F.one_hot(lexicon.token_kinds, len(Kind)).float().to(model.device)
        self.suffixes = lexicon.is_suffix.float().to(model.device)
        self.eos_id = model.config.decoder.eos_token_id

    def __call__(self, written: Tensor, scores: Tensor) -> Tensor:
        inputs = torch.arange(len(self.marks.tokens), device=scores.device)
        return self.for_inputs(written, scores, inputs.repeat_interleave(len(scores) // len(inputs)))

    def for_inputs(self, written: Tensor, scores: Tensor, inputs: Tensor) -> Tensor:
        """For a search that drops rows: `inputs` names the source of each."""
        tokens, kinds, is_key, offsets, lasts, copies = (part[inputs] for part in self.marks)
        # Whether each written token is each token of a span, after all those before it: [rows, written, source].
        same = spelt = written[:, :, None] == tokens[:, None]
        for _ in range(self.longest_span - 1):
            spelt = same & (F.pad(spelt, (1, -1, 1, -1)) | (offsets == 0)[:, None])
        unused = spelt.sum(1).gather(1, lasts) < copies
        missing, comes_next = unused & (kinds > 0) & (offsets == 0), unused & spelt[:, -1].roll(1, 1)
        must_go_on = comes_next & (offsets > 0)
        # A first token that is a word of its own, as "a" is, may have been meant as that.
        is_sure = (offsets > 1) | (self.vocabulary[written[:, -1:], Kind.ORDINARY] == 0)
        straying = (must_go_on * torch.where(is_sure, FORBIDDEN, UNFINISHED)).amax(1, keepdim=True)
        has_ended = (spelt[:, -1] & (kinds > 0) & (offsets.roll(-1, 1) == 0)).any(1, keepdim=True)

        scores = (scores - FORBIDDEN * has_ended * self.suffixes).log_softmax(1)
        own = scores.gather(1, tokens)
        rivals = (F.one_hot(kinds, len(Kind)) * missing[:, :, None]).sum(1).clamp(min=1)
        shares = (scores.exp() @ self.vocabulary / rivals).gather(1, kinds).log()  # of the chance of its kind of word
        wanted = torch.where(missing, torch.maximum(shares, own), own) + self.pull * (comes_next | is_key.bool())
        wanted = wanted.masked_fill(~unused | (offsets > 0), -torch.inf) - straying
        wanted = torch.where(must_go_on, own.clamp(min=GOING_ON), wanted)

        scores -= FORBIDDEN * (1 - self.vocabulary[:, Kind.ORDINARY]) + straying
        scores.scatter_(1, written[:, 1:], scores.gather(1, written[:, 1:]) - REPEATED)
        scores[:, self.eos_id] -= UNFINISHED * missing.any(1)
        return scores.scatter_reduce_(1, tokens, wanted, "amax")


def _spans(lexicon: Lexicon, source: Source) -> list[Span]:
    """The source as it would be spelt inside a sentence. A token that is only a space belongs to the next word."""
    spelt, words = lexicon.tokenizer.encode(" " + source.text, add_special_tokens=False), source.words
    ends = [word.end for word in words]

    def word_of(token: tuple[int, tuple[int, int]]) -> int | None:
        end = token[1][1] - 1  # in the text, which lacks that first space
        end += end == 0 or source.text[end - 1].isspace()
        place = bisect_left(ends, end)
        return place if place < len(words) and end > words[place].start else None

    spans: list[Span] = []
    last_kind = None
    for place, group in groupby(zip(spelt.ids, spelt.offsets, strict=True), word_of):
        tokens, word = [token for token, _ in group], None if place is None else words[place]
        is_key = word in source.key_words
        if word and word.kind == last_kind == Kind.NAME:
            spans[-1].tokens += tokens
        elif word and (word.kind or (is_key and len(tokens) > 1)):  # which is as hard to spell as a name
            spans.append(Span(tokens, word.kind or Kind.NAME, is_key))
        else:
            spans += [Span([token], is_key=is_key) for token in tokens]
        last_kind = word and word.kind
    return spans


def _marks(spans: list[Span]) -> Tensor:
    """[length, fields of `Marks`], after a row that matches nothing."""
    rows, seen = [(0, 0, False, 0, 0, 0)], Counter[tuple[int, ...]]()
    for span in spans:
        for start in range(0, len(span.tokens), MAX_SPAN):
            piece = tuple(span.tokens[start : start + MAX_SPAN])
            seen[piece] += 1
            last = len(rows) + len(piece) - 1
            rows += [(token, span.kind, span.is_key, offset, last, seen[piece]) for offset, token in enumerate(piece)]
    return torch.tensor(rows)
