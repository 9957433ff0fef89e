"""The one ranker of edits, wherever they came from: by the attribute, by fluency and by the wording kept."""

from collections import Counter
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from ...data.dataset import Examples, TokenRows
from ...data.spans import are_facts, is_a_figure, is_word, words_of
from ...modeling.processing import Processor, tokenizer_of
from ...modeling.vae import TextVAEModel
from ..scoring import embed_written, sequence_losses
from .blanks import GUILTY_SHARE, WHOLE, Sentence
from .editor import Request
from .kit import EditingKit, log_odds

SHORTLIST = 4  # for each sentence in each round; the editor and the sentence encoder read only these


class Witness(NamedTuple):
    """Of the wanted value. Its log-odds count only up to a point, or piling up praise would pay."""

    weight: float
    enough: float

    def __call__(self, odds: np.ndarray) -> np.ndarray:
        return self.weight * np.minimum(odds, self.enough)


class Prices(NamedTuple):
    lost_word: float
    new_word: float
    left_blame: float  # of the most blamed word that stays
    fill_nat: float
    text_nat: float
    most_relief: float  # nats below the source's that count; or it would pay to drop every rare word


# All that follows was chosen on validation sentences.
CLASSIFIERS, PROBE, EDITOR = Witness(0.3, 5.0), Witness(0.8, 3.0), Witness(0.7, 5.0)
MOST_FROM_THE_PROBE = sum(witness.weight * witness.enough for witness in (CLASSIFIERS, PROBE))
WORDS_ALONE = Witness(1.0, 5.0)  # for the shortlist
FOR_A_MANNER = Prices(lost_word=4.0, new_word=2.4, left_blame=1.0, fill_nat=0.4, text_nat=0.9, most_relief=6.0)
FOR_A_SUBJECT = Prices(lost_word=1.5, new_word=1.0, left_blame=2.0, fill_nat=0.0, text_nat=0.9, most_relief=np.inf)
REPEATED_WORD = 5.0
UNKNOWN_BLAME = 3.0  # a word that is too rare to be known belongs to the text's subject
NATS_A_WORD = 3.0  # a shorter text is not called more fluent for that
CLUMSY, AWKWARD = 3.0, 6.0  # nats above the source's, at which the search goes on, and an edit is refused
LEANS = 0.5
LAST_IN_LINE = 1000.0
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


class Stakes(NamedTuple):
    """What there is to lose in a source."""

    counts: Counter[str]
    facts: set[str]
    blameless: set[str]
    blamed: list[tuple[float, str]]  # falling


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
        self.prices = FOR_A_SUBJECT if self.kit.is_a_subject else FOR_A_MANNER
        self.seen = [{text, text[0].lower() + text[1:]} for text in texts]  # an edit gets its capital back
        self.source_nats = self._nats(texts, self.held)
        self.blame = [self._blame(source) for source in self.sources]
        self.stakes = [_stakes(source.sentence, blame) for source, blame in zip(self.sources, self.blame, strict=True)]

    def _blame(self, source: Source) -> np.ndarray:
        if self.kit.words is None:
            return np.zeros(len(source.sentence.words))
        blame = self.kit.words.blame(source.sentence.words, source.held, source.wanted, self.kit.trust[0])
        if self.kit.is_a_subject:
            blame += [UNKNOWN_BLAME * (not self.kit.words.knows(word)) for word in source.sentence.words]
        return blame

    def rate(self, candidates: list[Candidate]) -> list[Rating]:
        """Those that are new and have a chance."""
        if not (fresh := list(filter(self._is_new, candidates))):
            return []
        rows = np.array([candidate.row for candidate in fresh])
        prices, growths, are_sound = np.array(list(map(self._wording, fresh))).T
        prices += self.prices.fill_nat * np.array([candidate.nats for candidate in fresh])
        logits = self.kit.word_logits([candidate.text for candidate in fresh])
        odds = log_odds(logits, self.wanted[rows])
        is_hopeless = (are_sound == 0) | (self.kit.trusts_words & (odds < self.least_odds))
        guesses = WORDS_ALONE(odds) - prices - LAST_IN_LINE * is_hopeless
        kept = _best_of_each(rows, guesses, SHORTLIST) if self.kit.words else np.arange(len(rows))

        rows, shortlist = rows[kept], [fresh[place] for place in kept]
        texts = [candidate.text for candidate in shortlist]
        nats = self._nats(texts, self.wanted[rows])
        excess = nats - self.source_nats[rows] - NATS_A_WORD * growths[kept]
        merits = -prices[kept] - self.prices.text_nat * np.maximum(excess, -self.prices.most_relief)
        if self.kit.editor:
            merits += EDITOR(self._nats(texts, self.held[rows]) - nats)
        excess[are_sound[kept] == 0] = np.inf
        return self._probed(shortlist, logits[kept], merits, excess)

    def _probed(
        self, shortlist: list[Candidate], logits: np.ndarray, merits: np.ndarray, excess: np.ndarray
    ) -> list[Rating]:
        """The sentence encoder is the dearest witness. It reads a candidate only while that could still be the best."""
        rows, ratings = np.array([candidate.row for candidate in shortlist]), list[Rating]()
        hopes = np.where(excess <= AWKWARD, merits + MOST_FROM_THE_PROBE, -LAST_IN_LINE)
        to_beat, is_unread = np.full(len(self.sources), -np.inf), np.ones(len(rows), bool)
        while len(contenders := np.flatnonzero(is_unread & (hopes > to_beat[rows]))):
            places = contenders[_best_of_each(rows[contenders], hopes[contenders], 1)]
            is_unread[places], own = False, [shortlist[place] for place in places]
            means = embed_written(self.model, self.processor, [candidate.text for candidate in own])
            probed, wanted = np.asarray(self.kit.attribute.probe(means)), self.wanted[rows[places]]
            odds = log_odds(logits[places] + self.kit.trust[1] * probed, wanted)
            totals = merits[places] + CLASSIFIERS(odds) + PROBE(log_odds(probed, wanted))
            passes = (odds >= self.least_odds) & (excess[places] <= AWKWARD)
            are_good = passes & (excess[places] <= CLUMSY)
            np.maximum.at(to_beat, rows[places][passes], totals[passes])
            ratings += map(Rating, own, odds.tolist(), totals.tolist(), passes.tolist(), are_good.tolist(), strict=True)
        return ratings

    def _is_new(self, candidate: Candidate) -> bool:
        is_new = candidate.text not in self.seen[candidate.row] and is_word(candidate.text)
        self.seen[candidate.row].add(candidate.text)
        return is_new

    def _wording(self, candidate: Candidate) -> Wording:
        stakes, words = self.stakes[candidate.row], words_of(candidate.text)
        had, has = stakes.counts, Counter(words)
        lost, new = had - has, has - had
        price = (
            self.prices.lost_word * lost.total()
            + self.prices.new_word * new.total()
            + REPEATED_WORD * sum(has[word] > 1 and len(word) > 3 for word in new)
            + self.prices.left_blame * next((blame for blame, word in stakes.blamed if word in has), 0)
        )
        unseen = [(word, is_fact) for word, is_fact in zip(words, are_facts(words), strict=True) if word not in had]
        is_sound = self._keeps_enough(stakes, set(lost)) and all(
            self.kit.is_a_real_word(word) and not (is_fact and self._is_invented(word, candidate.row))
            for word, is_fact in unseen
        )
        return Wording(price, len(words) - had.total(), is_sound)

    def _keeps_enough(self, stakes: Stakes, lost: set[str]) -> bool:
        spare = max(SPARE_WORDS, SPARE_SHARE * len(stakes.blameless))
        return self.kit.is_a_subject or (len(stakes.blameless & lost) <= spare and not stakes.facts & lost)

    def _is_invented(self, fact: str, row: int) -> bool:
        """A word with a capital may come in if it speaks for the wanted value."""
        source, words = self.sources[row], self.kit.words
        return is_a_figure(fact) or words is None or words.blame([fact], source.wanted, source.held)[0] < LEANS

    def _nats(self, texts: list[str], values: np.ndarray) -> np.ndarray:
        """As texts of those values."""
        texts = [self.kit.legible(text).strip() for text in texts]
        if self.kit.editor:
            return self.kit.editor.nats([Request(WHOLE, int(value)) for value in values], [[text] for text in texts])
        if not self.model.config.no_code_share:  # the decoder has never been a language model
            return np.zeros(len(texts))
        tokens = TokenRows.encode(texts, tokenizer_of(self.processor))
        tokens.lengths = tokens.lengths.clip(max=self.model.max_length)
        return sequence_losses(self.model, Examples(tokens))


def _stakes(sentence: Sentence, blame: np.ndarray) -> Stakes:
    words = sentence.words
    facts = set(compress(words, sentence.facts(blame)))
    blameless = set(filter(is_word, compress(words, blame <= GUILTY_SHARE * blame.max())))
    return Stakes(Counter(words), facts, blameless, sorted(zip(blame.clip(min=0).tolist(), words, strict=True))[::-1])


def _best_of_each(rows: np.ndarray, merits: np.ndarray, count: int) -> np.ndarray:
    order = np.lexsort([-merits, rows])
    return order[np.arange(len(rows)) - np.searchsorted(rows[order], rows[order]) < count]
