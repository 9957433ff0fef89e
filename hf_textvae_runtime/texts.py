"""What a model has written."""

from dataclasses import dataclass

from tokenizers import Tokenizer

BROKEN_CHARACTER = "\N{REPLACEMENT CHARACTER}"


@dataclass(frozen=True)
class Candidate:
    """A text and the score that it was ranked by: its log-probability over length ** length_penalty.

    A model with a `Consensus` adds its agreement.
    """

    text: str
    score: float
    confidence: float | None = None  # these two are there if they were asked for
    unfamiliar: bool | None = None  # its source is unlike those of training


def decode_texts(tokenizer: Tokenizer, sequences: list[list[int]]) -> list[str]:
    """Broken characters are dropped here too, since the tokenizers of earlier models leave them in."""
    return [text.replace(BROKEN_CHARACTER, "").strip() for text in tokenizer.decode_batch(sequences)]
