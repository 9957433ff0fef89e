"""Editing a text sentence by sentence: small changes are tried first, and larger ones only where those fail."""

import math
import time
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from ...data.dataset import Examples, chunked
from ...data.spans import Span, is_word, sentence_spans
from ...modeling.errors import InputError
from ...modeling.processing import Processor
from ...modeling.vae import TextVAEModel
from ...progress import Progress
from ..inputs import written_examples
from ..latent.attributes import CONFIDENCE
from ..scoring import posteriors
from .blanks import BlankChooser, Sentence, frame_blanks, narrow_blanks, wide_blanks
from .differences import Change, changes, marked, wording_kept
from .editor import Editor, Request
from .kit import EditingKit, log_odds
from .moves import Climb
from .ranking import Candidate, Ranker, Rating, Source

BEAMS = {False: 5, True: 4}  # for each set of blanks, by whether the editor is pretrained, and so slow
STRIDES_BEFORE_EACH_TRY = (2, 3, 3, 4, 6, 8)
STRIDES_AFTER_BLANKS = (5, 7, 14)
SENTENCES_AT_ONCE = 256
FIRST_TEXTS = {False: 8, True: 2}  # to time; by whether the editor is pretrained
MAX_GROWTH = 6  # of the texts, from one timed batch to the next; the first few may have been easy
OTHERWISE = 0.75  # of several sentences, one is edited if it has another value with this probability

HAS_THE_VALUE = "it has that value already"
NO_WORDS = "it has no words"
NOT_REACHED = "no edit that was found has that value surely enough"
TOO_POOR = "the edits that have that value are awkward, or lose too much of the text"
PARTLY = "too few of its sentences could be edited to give the whole that value"


@dataclass(frozen=True)
class Edit:
    """`text` is the source itself unless it `changed`."""

    text: str
    changed: bool
    move: float = 0.0  # in lengths of a latent; 0 if blanks were filled
    wording_kept: float = 1.0
    reason: str = ""  # why it did not change
    parts: list[Change] = field(default_factory=list, repr=False, compare=False)  # what stays, goes and comes, in order

    @property
    def changes(self) -> str:
        """The text with [-what went-] and {+what came+}."""
        return marked(self.parts)


@dataclass
class _Outcome:
    """Of one sentence."""

    span: Span
    lead: float  # of the wanted value's logit over any other's
    edit: Rating | None = None
    reason: str = ""  # if an edit was tried in vain


def edit(
    model: TextVAEModel,
    processor: Processor,
    kit: EditingKit,
    texts: list[str],
    wanted: np.ndarray,
    confidence: float = CONFIDENCE,
) -> list[Edit]:
    if not 0.5 <= confidence < 1:
        raise InputError(f"`confidence` is {confidence}; give a probability from 0.5 to below 1.")
    if not texts:
        return []
    least_odds = math.log(confidence / (1 - confidence))
    places = [(row, span) for row, text in enumerate(texts) for span in sentence_spans(text)]
    owners = np.array([row for row, _ in places])
    sentences = [texts[row][start:end] for row, (start, end) in places]
    examples = written_examples(model, processor, sentences)
    means = posteriors(model, examples).mean
    logits = kit.word_logits(sentences) + kit.probe_logits(means)
    odds = log_odds(logits, wanted[owners])
    held = np.where(np.arange(logits.shape[1]) == wanted[owners, None], -np.inf, logits).argmax(1)
    leads = logits[np.arange(len(places)), wanted[owners]] - logits[np.arange(len(places)), held]

    outcomes = [_Outcome(span, lead) for (_, span), lead in zip(places, leads.tolist(), strict=True)]
    by_text = np.split(np.arange(len(places)), np.flatnonzero(np.diff(owners)) + 1)
    has_words = np.array(list(map(is_word, sentences)))
    is_otherwise = log_odds(logits, held) >= math.log(OTHERWISE / (1 - OTHERWISE))
    chosen = np.concatenate([_to_edit(rows[has_words[rows]], odds, is_otherwise, least_odds) for rows in by_text])
    with Progress("Editing", len(chosen)) as progress:
        for rows in chunked(chosen[np.argsort(examples.texts.lengths[chosen], kind="stable")], SENTENCES_AT_ONCE):
            sources = [Source(Sentence.of(sentences[row]), int(held[row]), int(wanted[owners[row]])) for row in rows]
            ranker = Ranker(model, processor, kit, sources, least_odds)
            for row, best in zip(rows, _search(ranker, examples.select(np.array(rows)), means[rows]), strict=True):
                if best and best.passes:
                    outcomes[row].edit, outcomes[row].lead = best, best.odds
                else:
                    outcomes[row].reason = TOO_POOR if best and best.odds >= least_odds else NOT_REACHED
            progress.advance(len(rows))
    return [_assembled(text, [outcomes[row] for row in rows]) for text, rows in zip(texts, by_text, strict=True)]


def edit_until(
    deadline: float, model: TextVAEModel, processor: Processor, kit: EditingKit, texts: list[str], wanted: np.ndarray
) -> list[Edit]:
    """The first few texts, and as many more as there is time for. `deadline` is of `time.monotonic`."""
    edits, started = list[Edit](), time.monotonic()
    count = FIRST_TEXTS[bool(kit.editor and kit.editor.is_pretrained)] if deadline < math.inf else len(texts)
    while count > 0:
        rows = slice(len(edits), len(edits) + count)
        edits += edit(model, processor, kit, texts[rows], wanted[rows])
        now = time.monotonic()
        affordable = (deadline - now) / max(now - started, 1e-6) * len(edits)
        count = int(min(affordable, MAX_GROWTH * len(edits), len(texts) - len(edits)))
    return edits


def _to_edit(rows: np.ndarray, odds: np.ndarray, is_otherwise: np.ndarray, least_odds: float) -> np.ndarray:
    """Of one text's sentences. Those that say nothing either way are left alone."""
    if is_otherwise[rows].any():
        return rows[is_otherwise[rows]]
    return rows[:0] if not len(rows) or odds[rows].sum() >= least_odds else rows[[odds[rows].argmin()]]


def _search(ranker: Ranker, examples: Examples, means: Tensor) -> list[Rating | None]:
    """Each sentence's best candidate. It leaves the search after the first round that gives a good one."""
    best: list[Rating | None] = [None] * len(ranker.sources)

    def consider(candidates: list[Candidate]) -> None:
        for rating in ranker.rate(candidates):
            row = rating.candidate.row
            best[row] = max(best[row] or rating, rating, key=lambda one: (one.passes, one.merit))

    def lacking(quality: str) -> np.ndarray:
        return np.flatnonzero([not getattr(rating, quality, False) for rating in best])

    if editor := ranker.kit.editor:
        consider(
            _filled(ranker, editor, np.arange(len(best)), frame_blanks if ranker.kit.is_a_subject else narrow_blanks)
        )
        consider(_filled(ranker, editor, lacking("passes" if editor.is_pretrained else "is_good"), wide_blanks))
    climb = Climb(ranker.model, ranker.processor, ranker.kit.attribute, examples, means, ranker.wanted)
    for strides in STRIDES_AFTER_BLANKS if editor else STRIDES_BEFORE_EACH_TRY:
        if len(rows := lacking("passes" if editor else "is_good")):
            climb.advance(strides)
            consider([Candidate(row, text, round(climb.move, 3)) for row, text in climb.write(rows)])
    return best


def _filled(ranker: Ranker, editor: Editor, rows: np.ndarray, choose: BlankChooser) -> list[Candidate]:
    owners = defaultdict(list)
    for row in rows.tolist():
        source = ranker.sources[row]
        for blanked in dict.fromkeys(map(source.sentence.blanked, choose(source.sentence, ranker.blame[row]))):
            if blanked.removed:
                owners[Request(blanked, source.wanted)].append(row)
    found = ranker.kit.fill(list(owners), BEAMS[editor.is_pretrained])
    return [
        Candidate(row, request.blanked.filled(filling.fills), nats=filling.nats)
        for (request, own), fillings in zip(owners.items(), found, strict=True)
        for row in own
        for filling in fillings
    ]


def _cased(sentence: str, old_start: str) -> str:
    """An editor that learnt from lower-case text would lose a sentence's capital."""
    return sentence[0].upper() + sentence[1:] if old_start.isupper() else sentence


def _assembled(source: str, outcomes: list[_Outcome]) -> Edit:
    edited = [(outcome.span, outcome.edit.candidate) for outcome in outcomes if outcome.edit]
    reasons = [outcome.reason for outcome in outcomes if outcome.reason]
    if len(reasons) >= len(edited) or sum(outcome.lead for outcome in outcomes) <= 0:
        untried = HAS_THE_VALUE if is_word(source) else NO_WORDS
        reason = PARTLY if edited else reasons[0] if reasons else untried
        return Edit(source, False, reason=reason, parts=[(source, "", "")])
    parts, done, lost = list[Change](), 0, 0.0
    for (start, end), candidate in edited:
        parts += [(source[done:start], "", ""), *changes(source[start:end], _cased(candidate.text, source[start]))]
        lost += (1 - wording_kept(source[start:end], candidate.text)) * (end - start)
        done = end
    parts.append((source[done:], "", ""))
    text = "".join(kept + come for kept, _, come in parts)
    return Edit(text, True, max(candidate.move for _, candidate in edited), 1 - lost / len(source.strip()), parts=parts)
