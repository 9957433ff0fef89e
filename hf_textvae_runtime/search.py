"""Greedy search, sampling and beam search that give the stock loop's results, on only the rows that still matter.

They are in NumPy, whose calls on small arrays are cheap, and reach the decoder through a `Scorer`. So they serve
torch, an exported model and a checkpoint's own code alike.
"""

import bisect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .draws import RandomSource, draw_tokens
from .top_scores import top_scores

Places = tuple[np.ndarray, np.ndarray]  # rows, and a token for each


class Hypothesis(NamedTuple):
    tokens: np.ndarray  # the prompt included
    score: float = 0.0
    beam_indices: np.ndarray | None = None  # the beam that each new token continued


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """As for `generate`."""

    eos_token_ids: list[int]
    max_new_tokens: int
    min_new_tokens: int
    num_beams: int
    num_return_sequences: int
    length_penalty: float
    early_stopping: bool | str
    no_repeat_ngram_size: int
    do_sample: bool
    temperature: float
    top_k: int
    top_p: float
    on_finished: Callable[[int, Hypothesis], object] | None = None  # is told each text that a beam ends, and its input

    def fills_its_beams(self, vocab_size: int) -> bool:
        """With too few tokens for its first step, the stock loop pads its beams with dead ones that can be returned."""
        return self.num_beams == 1 or vocab_size >= (1 + len(self.eos_token_ids)) * (self.num_beams + 1)


class Scorer(ABC):
    """A decoder that has read its prompts, and holds the scores of each row's next token, [rows, vocabulary]."""

    vocab_size: int
    may_raise_scores = False  # in `steer`

    @abstractmethod
    def advance(self, tokens: np.ndarray, parents: np.ndarray | None, kept: np.ndarray | None) -> None:
        """Read a token in each row.

        `parents` names the row that each row continues, and `kept` the same for inputs. None means that none has moved.
        """

    @abstractmethod
    def repeat(self, times: int) -> None:
        """Give each row's scores that many times."""

    @abstractmethod
    def normalise(self) -> None:
        """Make the scores log-probabilities."""

    @abstractmethod
    def forbid(self, places: Places) -> None: ...

    @abstractmethod
    def steer(self, written: np.ndarray, inputs: np.ndarray) -> None:
        """Apply the caller's processors. `written` is [rows, tokens]; each of `inputs` has as many of its rows."""

    @abstractmethod
    def to_numpy(self) -> np.ndarray: ...

    def argmax(self) -> np.ndarray:
        return self.to_numpy().argmax(1)

    def top(self, count: int, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `top_scores`."""
        return top_scores(self.to_numpy().reshape(*totals.shape, -1), count, totals)


def search(scorer: Scorer, prompts: np.ndarray, options: SearchOptions, source: RandomSource) -> list[Hypothesis]:
    """The sequences of each prompt in turn."""
    if options.num_beams > 1:
        return beam_search(scorer, prompts, options)
    return single_search(scorer, prompts, options, source)


def repeating_tokens(written: np.ndarray, size: int) -> Places:
    """Those that would end a run of `size` tokens which their row already has."""
    runs = written.shape[1] - size + 1
    is_same = np.ones((len(written), runs), bool)
    for offset in range(size - 1):
        is_same &= written[:, offset : offset + runs] == written[:, runs + offset, None]
    rows, starts = is_same.nonzero()
    return rows, written[rows, starts + (size - 1)]


def _constrain(scorer: Scorer, written: np.ndarray, inputs: np.ndarray, length: int, options: SearchOptions) -> None:
    """For the `length`th new token."""
    if length <= options.min_new_tokens:
        scorer.forbid((np.arange(len(written))[:, None], np.array([options.eos_token_ids])))
    if 0 < options.no_repeat_ngram_size <= written.shape[1]:
        scorer.forbid(repeating_tokens(written, options.no_repeat_ngram_size))
    scorer.steer(written, inputs)


def _is_end(tokens: np.ndarray, length: int, options: SearchOptions) -> np.ndarray:
    if length == options.max_new_tokens:
        return np.ones(tokens.shape, bool)
    if len(options.eos_token_ids) == 1:
        return tokens == options.eos_token_ids[0]
    return np.isin(tokens, options.eos_token_ids)


def _choose(scorer: Scorer, rows: int, options: SearchOptions, source: RandomSource) -> np.ndarray:
    if not options.do_sample:
        return scorer.argmax()
    if not 0 < options.top_k < scorer.vocab_size:
        return draw_tokens(scorer.to_numpy(), options.temperature, options.top_p, source)
    scores, tokens = scorer.top(options.top_k, np.zeros((rows, 1), np.float32))
    return tokens[np.arange(rows), draw_tokens(scores, options.temperature, options.top_p, source)]


def single_search(
    scorer: Scorer, prompts: np.ndarray, options: SearchOptions, source: RandomSource
) -> list[Hypothesis]:
    """One row for each returned sequence, which leaves the batch when it ends."""
    rows = np.arange(len(prompts) * options.num_return_sequences)
    inputs = rows // options.num_return_sequences
    found: dict[int, Hypothesis] = {}
    written, parents = prompts[inputs], None
    if options.num_return_sequences > 1:
        scorer.repeat(options.num_return_sequences)
        parents = inputs
    for length in range(1, options.max_new_tokens + 1):
        _constrain(scorer, written, inputs, length, options)
        tokens = _choose(scorer, len(rows), options, source)
        written = np.concatenate([written, tokens[:, None]], axis=1)
        ended = _is_end(tokens, length, options)
        if ended.any():
            found |= zip(rows[ended].tolist(), map(Hypothesis, written[ended]), strict=True)
            if not len(going := np.flatnonzero(~ended)):
                break
            rows, inputs, tokens, written = rows[going], inputs[going], tokens[going], written[going]
            parents = going if parents is None else parents[going]
        scorer.advance(tokens, parents, parents)
        parents = None
    return [found[row] for row in range(len(found))]


class _Finished:
    """The best finished sequences of each input."""

    def __init__(self, inputs: int, options: SearchOptions, totals_can_rise: bool) -> None:
        self.options, self.totals_can_rise = options, totals_can_rise
        self.best: list[list[Hypothesis]] = [[] for _ in range(inputs)]
        self.scores = np.full((inputs, options.num_beams), -np.inf, np.float32)

    def add(self, owners: np.ndarray, sequences: Iterable[Hypothesis]) -> None:
        for owner, found in zip(owners.tolist(), sequences, strict=True):
            if self.options.on_finished is not None:
                self.options.on_finished(owner, found)
            own = self.best[owner]
            bisect.insort(own, found, key=lambda other: -other.score)
            del own[self.options.num_beams :]
            self.scores[owner, : len(own)] = [other.score for other in own]

    def beams_needed(self, inputs: np.ndarray, totals: np.ndarray, length: int) -> np.ndarray:
        """How many of each input's running beams, best first, can still change what is returned."""
        options, penalty = self.options, self.options.length_penalty
        last, to_beat = self.scores[inputs, -1], self.scores[inputs, options.num_return_sequences - 1]
        # The stock rule for stopping. It is a guess, unless no beam could do better by growing longer than it assumes.
        longest = options.max_new_tokens if penalty > 0 else length
        assumed = longest if options.early_stopping == "never" else length
        going = totals[:, 0] / assumed**penalty > last
        if options.early_stopping is True:
            going &= last == -np.inf
        needed = np.full(len(inputs), options.num_beams)
        if not self.totals_can_rise:
            hopeful = (totals / longest**penalty > to_beat[:, None]).sum(1)
            # Under a guessing rule a hopeless beam still counts, since by finishing it can end the search.
            is_exact = assumed == longest and options.early_stopping is not True
            needed = hopeful if is_exact else needed * (hopeful > 0)
        return np.where(to_beat == -np.inf, options.num_beams, needed * going)


def beam_search(scorer: Scorer, prompts: np.ndarray, options: SearchOptions) -> list[Hypothesis]:
    """Each input starts as one row, and leaves the batch when nothing can change its result."""
    inputs = np.arange(len(prompts))
    finished = _Finished(len(prompts), options, scorer.may_raise_scores)
    totals = np.zeros((len(prompts), 1), np.float32)  # [inputs, beams], falling
    written, origins = prompts[:, None], np.zeros((len(prompts), 1, 0), np.int64)  # [inputs, beams, tokens]
    # Enough that a full set of beams goes on even if every beam's best tokens end it.
    wanted = (1 + len(options.eos_token_ids)) * options.num_beams
    for length in range(1, options.max_new_tokens + 1):
        scorer.normalise()
        _constrain(scorer, written.reshape(totals.size, -1), inputs, length, options)
        candidates, places = scorer.top(wanted, totals)
        beams, tokens = np.divmod(places, scorer.vocab_size)
        ended = _is_end(tokens, length, options)
        rows, ranks = ended[:, : options.num_beams].nonzero()
        if len(rows):
            owners, last = inputs[rows], beams[rows, ranks]
            texts = np.column_stack([written[rows, last], tokens[rows, ranks]])
            paths = np.column_stack([origins[rows, last], last]) + owners[:, None] * options.num_beams
            merits = candidates[rows, ranks] / length**options.length_penalty
            finished.add(owners, map(Hypothesis, texts, merits.tolist(), paths))
        if length == options.max_new_tokens:
            break

        rows, ranks, kept = np.arange(len(inputs))[:, None], ended.argsort(kind="stable")[:, : options.num_beams], None
        if any(finished.best):
            needed = finished.beams_needed(inputs, candidates[rows, ranks], length)
            if not (most := needed.max()):
                break
            if not needed.all():
                kept = np.flatnonzero(needed)
                inputs, rows, ranks = inputs[kept], rows[kept], ranks[kept]
            ranks = ranks[:, :most]
        beams, tokens = beams[rows, ranks], tokens[rows, ranks]
        scorer.advance(tokens.ravel(), (rows * totals.shape[1] + beams).ravel(), kept)
        written = np.concatenate([written[rows, beams], tokens[:, :, None]], axis=2)
        origins = np.concatenate([origins[rows, beams], beams[:, :, None]], axis=2)
        totals = candidates[rows, ranks]
    return [found for own in finished.best for found in own[: options.num_return_sequences]]
