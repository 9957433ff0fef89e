"""The one ranker of edits, wherever they came from: by the attribute, by fluency and by the wording kept."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...data.dataset import Examples
from ...modeling.processing import Processor
from ...modeling.vae import TextVAEModel
from ..scoring import embed_written, sequence_losses
from .blanks import GUILTY_SHARE, WHOLE, Sentence
from .editor import Request
from .kit import EditingKit, log_odds
from .spans import are_facts, is_word, words_of

SHORTLIST = 6  # for each sentence in each round; the sentence encoder reads only these


class Witness(NamedTuple):
    """Of the wanted value. Its log-odds count only up to a point, or piling up praise would pay."""

    weight: float
    enough: float

    def __call__(self, odds: np.ndarray) -> np.ndarray:
        return self.weight * np.minimum(odds, self.enough)


# All that follows was chosen on validation sentences.
CLASSIFIERS, PROBE, EDITOR = Witness(0.3, 5.0), Witness(0.8, 3.0), Witness(0.7, 5.0)
WORDS_ALONE = Witness(1.0, 5.0)  # for the shortlist
LOST_WORD, NEW_WORD, REPEATED_WORD, LOST_FACT = 2.2, 1.5, 3.0, 6.0  # prices
LEFT_BLAME = 1.0  # for each nat of the most blamed word that stays
FILL_NAT, TEXT_NAT = 0.2, 0.45
NATS_A_WORD = 3.0  # a shorter text is not called more fluent for that
MOST_RELIEF = 5.0  # nats; nor is much gained by dropping rare words
CLUMSY, AWKWARD = 3.0, 9.0  # nats above the source's, at which the search goes on, and an edit is refused
MARGIN = 1.5  # of log-odds above those asked for, below which the search goes on
SPARE_WORDS, SPARE_SHARE = 4, 0.4  # of the blameless words, an edit may lose the more of these


class Candidate(NamedTuple):
    row: int  # of its source
    text: str
    move: float = 0.0
    nats: float = 0.0  # that its fills cost the editor


class Source(NamedTuple):
    sentence: Sentence
    held: int  # the value that it has
    wanted: int


class Wording(NamedTuple):
    """What a candidate's words alone tell."""

    price: float
    growth: int  # in words
    is_sound: bool


class Rating(NamedTuple):
    candidate: Candidate
    odds: float  # the log-odds of the wanted value
    merit: float
    passes: bool  # the standard below which the source is better
    is_good: bool  # enough to search no further


@dataclass
class Ranker:
    model: TextVAEModel
    processor: Processor
    kit: EditingKit
    sources: list[Source]
    least_odds: float

    def __post_init__(self) -> None:
        texts = [source.sentence.text for source in self.sources]
        self.held, self.wanted = np.array([(source.held, source.wanted) for source in self.sources]).T
        self.seen, self.source_nats = [{text} for text in texts], self._nats(texts, self.held)
        self.blame = [self._blame(source) for source in self.sources]

    def _blame(self, source: Source) -> np.ndarray:
        if self.kit.words is None:
            return np.zeros(len(source.sentence.words))
        return self.kit.words.blame(source.sentence.words, source.held, source.wanted, self.kit.trust[0])

    def rate(self, candidates: list[Candidate]) -> list[Rating]:
        """Those that are new and have a chance."""
        if not (fresh := list(filter(self._is_new, candidates))):
            return []
        rows = np.array([candidate.row for candidate in fresh])
        prices, growths, are_sound = np.array(list(map(self._wording, fresh))).T
        prices += FILL_NAT * np.array([candidate.nats for candidate in fresh])
        logits = self.kit.word_logits([candidate.text for candidate in fresh])
        odds = log_odds(logits, self.wanted[rows])
        guesses = (
            WORDS_ALONE(odds) - prices - 100 * (1 - are_sound) - 10 * (odds < self.least_odds) * self.kit.trusts_words
        )
        kept = _best_of_each(rows, guesses, SHORTLIST) if self.kit.words else np.arange(len(rows))

        rows, shortlist = rows[kept], [fresh[place] for place in kept]
        texts, wanted = [candidate.text for candidate in shortlist], self.wanted[rows]
        probed = np.asarray(self.kit.attribute.probe(embed_written(self.model, self.processor, texts)))
        odds = log_odds(logits[kept] + self.kit.trust[1] * probed, wanted)
        nats = self._nats(texts, wanted)
        excess = nats - self.source_nats[rows] - NATS_A_WORD * growths[kept]
        merits = CLASSIFIERS(odds) + PROBE(log_odds(probed, wanted))
        if self.kit.editor:
            merits += EDITOR(self._nats(texts, self.held[rows]) - nats)
        merits -= prices[kept] + TEXT_NAT * np.maximum(excess, -MOST_RELIEF)
        passes = (odds >= self.least_odds) & (excess <= AWKWARD) & (are_sound[kept] > 0)
        are_good = passes & (odds >= self.least_odds + MARGIN) & (excess <= CLUMSY)
        return list(map(Rating, shortlist, odds.tolist(), merits.tolist(), passes.tolist(), are_good.tolist()))

    def _is_new(self, candidate: Candidate) -> bool:
        is_new = candidate.text not in self.seen[candidate.row] and is_word(candidate.text)
        self.seen[candidate.row].add(candidate.text)
        return is_new

    def _wording(self, candidate: Candidate) -> Wording:
        old, blame, words = (
            self.sources[candidate.row].sentence.words,
            self.blame[candidate.row],
            words_of(candidate.text),
        )
        had, has = Counter(old), Counter(words)
        lost, new = had - has, has - had
        is_lost = np.array([word in lost for word in old])
        price = (
            LOST_WORD * lost.total()
            + NEW_WORD * new.total()
            + REPEATED_WORD * sum(has[word] > 1 and len(word) > 3 for word in new)
            + LOST_FACT * (is_lost & are_facts(old)).sum()
            + LEFT_BLAME * blame[~is_lost].max(initial=0)
        )
        is_blameless = (blame < GUILTY_SHARE * blame.max()) & list(map(is_word, old))
        keeps_enough = (is_lost & is_blameless).sum() <= max(SPARE_WORDS, SPARE_SHARE * is_blameless.sum())
        invents = any(is_fact and word not in had for word, is_fact in zip(words, are_facts(words), strict=True))
        is_sound = keeps_enough and not invents and self.kit.are_words([word for word in new if word not in had])
        return Wording(price, len(words) - len(old), is_sound)

    def _nats(self, texts: list[str], values: np.ndarray) -> np.ndarray:
        """As texts of those values."""
        if self.kit.editor:
            return self.kit.editor.nats([Request(WHOLE, int(value)) for value in values], [[text] for text in texts])
        if not self.model.config.no_code_share:  # the decoder has never been a language model
            return np.zeros(len(texts))
        return sequence_losses(self.model, Examples.of(lambda: texts, self.processor))


def _best_of_each(rows: np.ndarray, merits: np.ndarray, count: int) -> np.ndarray:
    order = np.lexsort([-merits, rows])
    return order[np.arange(len(rows)) - np.searchsorted(rows[order], rows[order]) < count]
