"""A translator that was trained on sentences drops all but one of a paragraph's. So it is given them one by one."""

import heapq
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Self

import regex

from .texts import Candidate
from .words import UNSPACED

# A full stop ends no sentence after an initial, a title or a day's number: "J. Li", "Dr. Li", "z.B.", "3. Mai".
_TITLES = "Mrs|Prof|Capt|Gen|Col|Sgt|Rev|Gov|Sen|Rep|Inc|Ltd|Corp|Dept|Mme|Mlle|Sra|Srta|Str|bzw|ca|vs|cf|vgl"
_ABBREVIATION = rf"\b(?:\p{{L}}|\p{{Lu}}\p{{Ll}}|{_TITLES})"
_BEFORE_NUMBERS = "approx|figs?|no|nos|vol|pp|art|abb|tel|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec"
_SHORT_WORD = r"\b(?:No|Go|Hi|Oh|Ok|Ja|Da|Sí|Si|Sì)"
_ORDINAL = r"(?:^|\b(?i:am|im|vom|zum|zur|de[rmns]|die|das|beim|seine[nmr]?|ihre[nmr]?) )\d{1,3}"
_STOP = rf"(?:(?<={_SHORT_WORD})|(?<!{_ABBREVIATION}|{_ORDINAL}))\.(?!(?<=\b(?i:{_BEFORE_NUMBERS})\.) \d)"
_CLOSERS = r"""["'”“’)\]»«]{0,3}"""
_BREAK = regex.compile(
    rf"(?<=(?:{_STOP}|[!?…؟।۔։።]){_CLOSERS}(?: [»])?)\s++(?![\p{{Ll}}.!?»])"
    rf"|(?<=[。！？][」』”）]?)(?![。！？」』”）])\s*+"
    r"|(?<=\S)[^\S\n]*+\n\s*+(?!\p{Ll})"
)
_LOWER_CASE_BREAK = regex.compile(rf"(?<={_STOP}|[!?])\s++(?![.!?])|(?<=\S)[^\S\n]*+\n\s*+")
BETWEEN_WORDS = regex.compile(r"(?<=\p{Ll}) ++(?=(\p{Lu}\p{Ll}*+) \p{L})")
_CAPITAL, _SMALL = regex.compile(r"\p{Lu}"), regex.compile(r"\p{Ll}")
_ENDS_UNSPACED = regex.compile(rf"[{UNSPACED}。！？」』）]$")


@dataclass
class Paragraph:
    sentences: list[str]
    gaps: list[str]  # between them

    @classmethod
    def of(cls, text: str, openers: Collection[str] = ()) -> Self:
        """A small letter starts no sentence, unless the text has no capitals. One of `openers` always does."""
        pattern = _LOWER_CASE_BREAK if _SMALL.search(text) and not _CAPITAL.search(text) else _BREAK
        breaks = [found for found in pattern.finditer(text) if found.end() < len(text)]
        breaks += [found for found in BETWEEN_WORDS.finditer(text) if found[1] in openers]
        breaks = sorted({found.start(): found for found in breaks}.values(), key=lambda found: found.start())
        starts, ends = [0, *(found.end() for found in breaks)], [*(found.start() for found in breaks), len(text)]
        return cls([text[start:end] for start, end in zip(starts, ends, strict=True)], [found[0] for found in breaks])

    def candidates(self, sentences: list[list[Candidate]]) -> list[Candidate]:
        """As many as each sentence has. A score or a confidence is the mean of its sentences'."""
        count, scores = len(sentences[0]), [[one.score for one in own] for own in sentences]
        are_samples = math.isnan(scores[0][0])
        choices = [[rank] * len(sentences) for rank in range(count)] if are_samples else best_choices(scores, count)
        return [self._whole([own[rank] for own, rank in zip(sentences, ranks, strict=True)]) for ranks in choices]

    def _whole(self, parts: list[Candidate]) -> Candidate:
        whole = Candidate(self.joined([one.text for one in parts]), fmean(one.score for one in parts))
        if parts[0].confidence is None:
            return whole
        confidence = fmean(one.confidence or 0 for one in parts)
        return replace(whole, confidence=confidence, unfamiliar=any(one.unfamiliar for one in parts))

    def joined(self, texts: Sequence[str]) -> str:
        """One text for each sentence. Line breaks are kept, and spaces follow the script that is written."""
        gaps = [
            gap if "\n" in gap else "" if _ENDS_UNSPACED.search(text[-1:]) else " "
            for gap, text in zip(self.gaps, texts, strict=False)
        ]
        return "".join(text + gap for text, gap in zip(texts, [*gaps, ""], strict=True))


def paragraph_for(config: Any, source: Any, by_sentence: bool | None = None) -> Paragraph:
    """Any other captioner reads its image or text whole. `by_sentence` overrules its config or manifest."""
    is_split = config.by_sentence if by_sentence is None else by_sentence and not config.reads_images
    return Paragraph.of(source, config.sentence_openers or ()) if is_split else Paragraph([source], [])


def best_choices(scores: list[list[float]], count: int) -> list[list[int]]:
    """The `count` ways with the best sums to choose one candidate for each sentence. Each list of scores falls."""
    ways: list[tuple[float, tuple[tuple[int, int], ...]]] = [(0.0, ())]  # a cost, and where it leaves the best choice
    for sentence, own in enumerate(scores):
        others = [
            (cost + own[0] - score, (*changes, (sentence, rank)))
            for cost, changes in ways
            for rank, score in enumerate(own[1:], 1)
        ]
        ways = heapq.nsmallest(count, ways + others)
    return [[dict(changes).get(sentence, 0) for sentence in range(len(scores))] for _, changes in ways]
