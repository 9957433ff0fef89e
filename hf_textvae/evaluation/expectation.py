"""What to expect from so much data of such a length, before any training."""

from collections.abc import Sequence

import numpy as np

from ..data.holdout import sample_rows
from ..data.table import Table
from ..data.words import plain_words, split_words

DEFAULT_SEQ2SEQ = "google/flan-t5-small"
SAMPLED = 2000
LONG_TEXT = 30  # words
FEW_TEXTS, MANY_TEXTS = 5000, 20_000
FEW_PAIRS = 10_000
FEW_IMAGES, MANY_IMAGES = 250, 2000
ENGLISH_SHARE = 0.08  # of the words; in English it is about a quarter
ENGLISH_WORDS = {"the", "of", "and", "to", "is", "that", "it", "for", "with", "you", "this", "are", "what", "my", "on"}


def usual_words(texts: Sequence[str]) -> int:
    return round(float(np.median([len(split_words(text)) for text in texts])))


def is_english(texts: Sequence[str], sources: Sequence[str | None] = ()) -> bool:
    """A headline lacks the words that tell, but then it takes its own from its source."""
    words = [word for text in texts[:SAMPLED] for word in plain_words(text)]
    if sum(word in ENGLISH_WORDS for word in words) > ENGLISH_SHARE * len(words):
        return True
    given = list(filter(None, sources[:SAMPLED]))
    known = {word for source in given for word in plain_words(source)}
    return sum(word in known for word in words) > len(words) / 2 and is_english(given)


def expectation(table: Table, rows: np.ndarray, distinct: int, has_latent: bool) -> str:
    """One line. `distinct` counts the different texts among the `rows`, or a captioner's different sources."""
    sampled = rows[sample_rows(len(rows), SAMPLED)]
    texts, sources = (list(table.values(column, sampled)) for column in ("text", "source"))
    words = usual_words(texts)
    if table.has_images:
        data, outcome = "pictures", _of_pictures(distinct)
    elif table.source_column:
        data, outcome = f"pairs with answers of about {words} words", _of_pairs(distinct, is_english(texts, sources))
    else:
        data = f"texts of about {words} words"
        outcome = _of_a_latent(distinct, words) if has_latent else _of_a_language_model(distinct)
    return f"From {distinct:,} {data}, with the default settings, expect {outcome}."


def _of_pictures(count: int) -> str:
    if count < FEW_IMAGES:
        return f"captions that often miss the picture; {FEW_IMAGES} are the least for fair ones"
    if count < MANY_IMAGES:
        return "captions that get the scene, and often a detail wrong"
    return "captions that describe most pictures well"


def _of_pairs(count: int, in_english: bool) -> str:
    if count >= FEW_PAIRS:
        return "a usable model, even from scratch"
    if in_english:
        return "a usable model from a pretrained start, and a poor one from scratch"
    return (
        f"a poor model, unless the task is simple or `init` knows the language; {FEW_PAIRS:,} are the least otherwise"
    )


def _of_a_latent(count: int, words: int) -> str:
    if words > LONG_TEXT:
        return "poor reconstructions and samples, since a latent holds about a sentence; `split_sentences=True` helps"
    if count < FEW_TEXTS:
        return f"poor reconstructions and samples, which take {FEW_TEXTS:,} texts; a sentence encoder's search works"
    if count < MANY_TEXTS or words > LONG_TEXT / 3:
        return "the gist of a text to come back, but not its words"
    return "most words of a text to come back"


def _of_a_language_model(count: int) -> str:
    if count < FEW_TEXTS:
        return "clumsy samples, unless the decoder is pretrained"
    return "better predictions than counting gives, and samples that are sound for a few words at a time"
