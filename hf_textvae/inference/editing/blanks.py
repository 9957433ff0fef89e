"""A sentence with blanks, and which of its words to blank."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...data.spans import are_facts, gap_before, is_a_figure, is_word, word_spans

Run = tuple[int, int]  # the first word and the one after the last; an empty run is a place to insert at

MAX_BLANKS = 4
FAINT, TELLING = 1.0, 2.0  # blame
MAX_OPENING = 6  # words
GUILTY_SHARE = 0.3  # of the greatest blame


@dataclass(frozen=True)
class Blanked:
    parts: tuple[str, ...]  # around the blanks, with their spaces
    removed: tuple[str, ...] = ()

    def filled(self, fills: Sequence[str]) -> str:
        text = self.parts[0]
        for fill, part in zip(fills, self.parts[1:], strict=True):
            text = text + fill + part if fill else text.rstrip() + part if text else part.lstrip()
        return text


WHOLE = Blanked(("", ""))


@dataclass(frozen=True)
class Sentence:
    text: str
    spans: list[tuple[int, int]]
    words: list[str]

    @classmethod
    def of(cls, text: str) -> Self:
        spans = word_spans(text)
        return cls(text, spans, [text[start:end] for start, end in spans])

    def blanked(self, runs: Iterable[Run]) -> Blanked:
        """Runs that touch become one blank. None starts at a punctuation mark, whose spacing would be lost."""
        parts, removed, done, gap = [], [], 0, ""
        for first, last in self._merged(runs)[:MAX_BLANKS]:
            start = self.spans[first][0]
            end = self.spans[last - 1][1] if last > first else start
            parts.append(gap + self.text[done:start])
            removed.append(self.text[start:end])
            done, gap = end, "" if last > first else gap_before(self.words[first])
        return Blanked((*parts, gap + self.text[done:]), tuple(removed))

    def _merged(self, runs: Iterable[Run]) -> list[Run]:
        merged: list[Run] = []
        for first, last in sorted((max(first, 0), min(last, len(self.words))) for first, last in runs):
            while first < last and not is_word(self.words[first]):
                first += 1
            if merged and first <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(last, merged[-1][1])
            elif first < len(self.words) and is_word(self.words[first]):
                merged.append((first, max(last, first)))
        return merged

    def facts(self, blame: np.ndarray) -> list[bool]:
        """The word that most tells a value is no name, whatever its capital: in German it may be any noun."""
        is_telling = (blame == blame.max()) & (blame >= TELLING)
        marks = zip(self.words, are_facts(self.words), is_telling, strict=True)
        return [is_fact and (is_a_figure(word) or not tells) for word, is_fact, tells in marks]

    def widened(self, place: int, left: int, right: int) -> Run:
        """A word with its neighbours, as far as a punctuation mark, a name or a number."""
        stops = [is_fact or not is_word(word) for word, is_fact in zip(self.words, are_facts(self.words), strict=True)]
        first, last = place, place + 1
        while first > max(place - left, 0) and not stops[first - 1]:
            first -= 1
        while last < min(place + 1 + right, len(stops)) and not stops[last]:
            last += 1
        return first, last


BlankChooser = Callable[[Sentence, np.ndarray], Iterator[list[Run]]]  # given each word's blame


def _suspects(sentence: Sentence, blame: np.ndarray) -> list[int]:
    """The words, most blamed first. Names and numbers are among them only if there is nothing else."""
    facts = sentence.facts(blame)
    places = [place for place, word in enumerate(sentence.words) if is_word(word)]
    return sorted([place for place in places if not facts[place]] or places, key=lambda place: -blame[place])


def _guilty(suspects: list[int], blame: np.ndarray) -> list[int]:
    return [suspects[0], *(place for place in suspects[1:6] if blame[place] >= GUILTY_SHARE * abs(blame[suspects[0]]))]


def narrow_blanks(sentence: Sentence, blame: np.ndarray) -> Iterator[list[Run]]:
    """The words that carry the value, alone and together, with or without a neighbour."""
    if not (suspects := _suspects(sentence, blame)):
        return
    guilty, widened = _guilty(suspects, blame), sentence.widened
    for left, right in ((0, 0), (1, 0), (0, 1), (1, 1)):
        yield [widened(suspects[0], left, right)]
    if suspects[0]:
        yield [(suspects[0], suspects[0])]
    yield from ([widened(place, 0, 0)] for place in suspects[1:3])
    for places in (suspects[:2], guilty[:3], guilty):
        yield [widened(place, 0, 0) for place in places]
    yield [widened(place, 1, 0) for place in guilty[:2]]


def wide_blanks(sentence: Sentence, blame: np.ndarray) -> Iterator[list[Run]]:
    """Whole phrases, and then all but the sentence's start or end."""
    if not (suspects := _suspects(sentence, blame)):
        return
    guilty, widened, end = _guilty(suspects, blame), sentence.widened, 1 + max(suspects)
    for left, right in ((2, 0), (0, 2), (2, 2)):
        yield [widened(suspects[0], left, right)]
    for left, right in ((1, 0), (0, 1), (1, 1)):
        yield [widened(place, left, right) for place in guilty]
    first, last = min(guilty), 1 + max(guilty)
    yield from ([run] for run in ((first, last), (first, end), (0, last), (suspects[0] - 1, end), (min(2, first), end)))


def frame_blanks(sentence: Sentence, blame: np.ndarray) -> Iterator[list[Run]]:
    """For another subject, all goes but some of the way that the sentence opens: "can you tell me"."""
    places = [place for place, word in enumerate(sentence.words) if is_word(word)]
    opening = next((place for place in places if blame[place] >= FAINT), places[-1])
    for first in range(min(opening, MAX_OPENING) + 1):
        yield [(first, places[-1] + 1)]
