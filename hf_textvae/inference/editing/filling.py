"""Filling the blanks that a user has left in a text."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import compress, pairwise

import numpy as np

from ...data.dataset import Examples
from ...data.spans import is_word, sentence_spans
from ...modeling.errors import BadItem
from ...modeling.processing import Processor, tokenizer_of
from ...modeling.vae import TextVAEModel
from ...progress import Progress
from ..decoding import generation_kwargs
from ..scoring import embed_written, sequence_losses
from .blanks import MAX_BLANKS, Blanked
from .editor import Request
from .kit import EditingKit, log_odds

MAX_FILLINGS = 100
MAX_BLANKS_IN_A_TEXT = 100
BLANK = re.compile(r"_{3,}")
SPARE_BEAMS = 12
DECODER_BEAMS = 24
DECODER_TOKENS = 4  # in a blank
SURE = 3.0  # the log-odds of a label count up to here

Ranked = list[tuple[float, str]]  # texts with their nats, least first


def fill(
    model: TextVAEModel, processor: Processor, texts: list[str], count: int, kit: EditingKit | None, value: int | None
) -> list[list[str]]:
    """Each sentence with blanks is filled on its own, and the likeliest combinations are returned."""
    for position, text in enumerate(texts):
        if not 0 < (blanks := len(BLANK.findall(text))) <= MAX_BLANKS_IN_A_TEXT:
            raise BadItem(position, f"has {blanks} blanks; mark from 1 to {MAX_BLANKS_IN_A_TEXT} with ___.")
    pieces = [list(_pieces(text)) for text in texts]
    templates = list(dict.fromkeys(piece for own in pieces for piece in own if BLANK.search(piece)))
    blanked = [Blanked(tuple(BLANK.split(template))) for template in templates]
    beams = count + SPARE_BEAMS
    if kit and kit.editor:
        found = kit.fill([Request(one, value) for one in blanked], beams)
        ranked = [
            [(nats, one.filled(fills)) for fills, nats in own if all(fills)]
            for one, own in zip(blanked, found, strict=True)
        ]
    else:
        ranked = [[] for _ in blanked]
    with Progress("Filling", len(blanked)) as progress:
        for place, one in enumerate(blanked):
            ranked[place] = ranked[place] or _by_decoder(model, processor, one, beams)
            if kit and value is not None:
                odds = _odds(model, processor, kit, value, [text for _, text in ranked[place]])
                ranked[place] = [
                    (nats - _merit(own), text) for (nats, text), own in zip(ranked[place], odds, strict=True)
                ]
            progress.advance(1)
    ways = dict(zip(templates, ranked, strict=True))
    filled = [_likeliest([ways.get(piece, [(0.0, piece)]) for piece in own], count) for own in pieces]
    if kit and value is not None:  # one sentence can give the whole text its value
        filled = [list(compress(own, _odds(model, processor, kit, value, own) > 0)) for own in filled]
    return [own[:count] for own in filled]


def _pieces(text: str) -> Iterator[str]:
    """They add up to the text. Each is a sentence, a part of one that has many blanks, or all between two of those."""
    blanks = [found.span() for found in BLANK.finditer(text)]
    cuts = {0, len(text)}
    for start, end in sentence_spans(text):
        if inside := [first for first, _ in blanks if start <= first < end]:
            cuts |= {start, end, *inside[MAX_BLANKS::MAX_BLANKS]}
    outside = sorted(cut for cut in cuts if not any(first < cut < last for first, last in blanks))
    return (text[start:end] for start, end in pairwise(outside))


def _likeliest(pieces: list[Ranked], count: int) -> list[str]:
    best: list[tuple[float, tuple[str, ...]]] = [(0.0, ())]
    for ways in pieces:
        best = sorted((nats + more, (*so_far, text)) for nats, so_far in best for more, text in ways)[: 2 * count]
    return list(dict.fromkeys("".join(texts) for _, texts in best))


def _odds(model: TextVAEModel, processor: Processor, kit: EditingKit, value: int, texts: list[str]) -> np.ndarray:
    if not texts:
        return np.zeros(0)
    logits = kit.word_logits(texts) + kit.probe_logits(embed_written(model, processor, texts))
    return log_odds(logits, np.full(len(texts), value))


def _merit(odds: float) -> float:
    """A filling without the value comes after nearly all that have it."""
    return min(odds, SURE) if odds > 0 else odds - SURE


def _by_decoder(model: TextVAEModel, processor: Processor, blanked: Blanked, count: int) -> Ranked:
    """A decoder sees only what comes before a blank. So it makes many guesses, and then reads on after each."""
    ways = [(0.0, blanked.parts[0])]
    for number, part in enumerate(blanked.parts[1:], 2):
        starts = [text for _, text in ways[:SPARE_BEAMS]]
        texts = sorted({start + guess + part for start, guess in _guesses(model, processor, starts)})
        examples = Examples.of(partial(map, str.strip, texts), processor)
        fits = np.flatnonzero(examples.texts.lengths <= model.max_length)
        nats = sequence_losses(model, Examples(examples.texts.select(fits)), with_end=number == len(blanked.parts))
        ways = sorted(zip(nats.tolist(), (texts[row] for row in fits), strict=True))[:count]
    return ways


def _guesses(model: TextVAEModel, processor: Processor, starts: list[str]) -> Iterator[tuple[str, str]]:
    tokenizer = tokenizer_of(processor)
    prompts = tokenizer([start.strip() for start in starts] or [""], padding=True, return_tensors="pt").to(model.device)
    length, code = prompts.input_ids.shape[1], model.no_code.detach().expand(len(prompts.input_ids), -1)
    for tokens in range(1, DECODER_TOKENS + 1) if starts and length + DECODER_TOKENS < model.max_length else ():
        options = generation_kwargs(DECODER_BEAMS, num_return_sequences=DECODER_BEAMS, max_new_tokens=tokens)
        # The VAE's own `generate` would draw a latent for an empty prompt.
        written = super(TextVAEModel, model).generate(**prompts, code=code, **options, min_new_tokens=tokens)
        guesses = tokenizer.backend_tokenizer.decode_batch(written[:, length:].tolist())
        for start, guess in zip(np.repeat(starts, DECODER_BEAMS).tolist(), guesses, strict=True):
            is_apart = guess[:1].isspace() or not start[-1:].isspace()
            if is_apart and (words := guess.split()) and all(map(is_word, words)):
                yield start, guess.strip()
