"""The steps around a captioner's search: its prompt, the ranking of its beams, and whole paragraphs."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from .consensus import WEIGHT, Consensus
from .errors import BadItem, InputError
from .paragraphs import Paragraph
from .texts import Candidate, decode_texts


def prefix_tokens(prefix: str, tokens_of: Callable[[list[str]], np.ndarray], tokenizer: Tokenizer) -> np.ndarray:
    """[1, tokens], the start token included."""
    try:
        tokens = tokens_of([prefix])
    except BadItem as error:
        raise InputError(f"`prefix` {error.problem}") from error
    if "".join(decode_texts(tokenizer, tokens.tolist())[0].split()) != "".join(prefix.split()):
        raise InputError(f"This model has no tokens for part of the prefix {prefix[:60]!r}. Give another.")
    return tokens


def best_candidates(
    generate: Callable[[dict[str, Any]], tuple[list[str], np.ndarray | None]],
    options: dict[str, Any],
    pooled: np.ndarray,
    consensus: Callable[[], Consensus | None],
) -> list[list[Candidate]]:
    """For each source of a batch, whose features are `pooled`, [sources, 2, channels].

    `generate` takes its options, and gives all the texts with their scores. Only beam search has any.
    """
    returned, beams = options.get("num_return_sequences", 1), options["num_beams"]
    ranker = consensus() if beams > 1 and not options.get("do_sample") else None
    if ranker is not None:
        # The agreement was weighed against a plain mean, and sees to the length itself.
        options = {"length_penalty": 1.0} | options | {"num_return_sequences": max(beams, returned)}
    written, found = generate(options)
    texts = np.array(written, object).reshape(len(pooled), -1)
    scores = np.full(texts.shape, np.nan) if found is None else found.reshape(texts.shape)
    if ranker is not None:
        scores = scores + WEIGHT * ranker.agreement(pooled.sum(1), written)
        best = np.argsort(-scores, kind="stable")[:, :returned]
        texts, scores = np.take_along_axis(texts, best, 1), np.take_along_axis(scores, best, 1)
    return [list(map(Candidate, *own, strict=True)) for own in zip(texts, scores.tolist(), strict=True)]


def write_paragraphs(
    paragraphs: list[Paragraph], prefix: str, write: Callable[[list[Any], str], list[list[Candidate]]]
) -> list[list[Candidate]]:
    """`write` takes sentences, and the words that each text is to start with. Only a paragraph's first has `prefix`."""
    sentences = [sentence for paragraph in paragraphs for sentence in paragraph.sentences]
    owners = np.array([number for number, paragraph in enumerate(paragraphs) for _ in paragraph.sentences])
    has_prefix = (np.diff(owners, prepend=-1) > 0) & bool(prefix)
    found: dict[int, list[Candidate]] = {}
    for start, rows in ((prefix, np.flatnonzero(has_prefix)), ("", np.flatnonzero(~has_prefix))):
        if not len(rows):
            continue
        try:
            found |= zip(rows, write([sentences[row] for row in rows], start), strict=True)
        except BadItem as error:
            raise BadItem(int(owners[rows[error.position]]), error.problem) from error
    in_order = (found[row] for row in range(len(sentences)))
    return [paragraph.candidates(list(islice(in_order, len(paragraph.sentences)))) for paragraph in paragraphs]
