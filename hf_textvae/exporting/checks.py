"""Holding an exported folder to the model in torch, from texts or pictures to the scores of tokens."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image

from hf_textvae_runtime import ExportedCaptioner, ExportedVAE
from hf_textvae_runtime.exported.base import ExportedModel
from hf_textvae_runtime.exported.captioner import POOLED

from ..inference.captioning import prepare_sources
from ..inference.inputs import vae_examples
from ..inference.scoring import posteriors
from ..modeling.conditioning import UNCONDITIONED, Conditioning
from ..modeling.processing import Processor, source_tokenizer_of, tokenizer_of
from ..modeling.text_model import TextModel

WORD_COUNTS = (1, 9, 40)  # of the texts, so that they are padded and none has the length that was traced
PICTURE_SIZES = ((300, 200), (40, 90), (224, 224))
# For each step, the rows and the inputs that go on, as a search moves them: rows are copied, swapped and dropped.
MOVES = (([0, 0, 1, 1, 2, 2], None), ([1, 0, 5, 5], [0, 2]), (None, None), ([3], [1]), *[(None, None)] * 4)

Pair = tuple[np.ndarray, np.ndarray]  # the graphs' result, and torch's


@torch.no_grad()
def largest_difference(exported: ExportedModel, model: TextModel, processor: Processor) -> float:
    """Of any result, as a share of the deviation of that result's numbers. NaN if one is not finite."""
    random = np.random.default_rng(0)
    pairs: list[Pair] = []
    ours, theirs = dict[str, np.ndarray](), UNCONDITIONED
    if isinstance(exported, ExportedVAE):
        texts = _texts(model, processor, random)
        latents = posteriors(model, vae_examples(model, processor, texts)).mean
        pairs.append((exported.embed(texts), latents.numpy()))
        ours, theirs = exported.condition(latents.numpy()), model.condition(latents=latents)
    elif isinstance(exported, ExportedCaptioner):
        items = _pictures(random) if model.config.reads_images else _texts(model, processor, random)
        [(rows, ours)] = exported.encode(items, rows_each=1)
        source = model.encode(**prepare_sources(model, processor, items).inputs(rows))
        pairs.append((ours.pop(POOLED), source.pooled.numpy()))
        theirs = model.condition(encoder_outputs=source)
    pairs += _steps(exported, ours, model, theirs, random)
    return float(np.max([np.sqrt(np.mean((found - wanted) ** 2)) / (wanted.std() + 1e-6) for found, wanted in pairs]))


def _steps(
    exported: ExportedModel,
    ours: dict[str, np.ndarray],
    model: TextModel,
    theirs: Conditioning,
    random: np.random.Generator,
) -> Iterator[Pair]:
    """Log-probabilities, step by step in the graph and from an ordinary pass over all the tokens in torch."""
    written = exported.start_tokens(len(WORD_COUNTS))
    scorer = exported.scorer(written, ours)

    def compared() -> Pair:
        hidden = model.hidden_states(torch.from_numpy(written), conditioning=theirs)
        return scorer.to_numpy(), model.logits(hidden, 1)[:, 0].log_softmax(1).numpy()

    yield compared()
    for parents, kept in MOVES:
        if parents is not None:
            written, theirs = written[parents], theirs.select(torch.tensor(parents))
        tokens = random.integers(scorer.vocab_size, size=len(written))
        written = np.column_stack([written, tokens])
        scorer.advance(tokens, *(None if rows is None else np.array(rows) for rows in (parents, kept)))
        yield compared()


def _texts(model: TextModel, processor: Processor, random: np.random.Generator) -> list[str]:
    """Of the model's own words, and short enough for it."""
    tokenizers = [part.backend_tokenizer for part in (source_tokenizer_of(processor), tokenizer_of(processor))]
    pieces = tokenizers[0].decode_batch([[token] for token in range(tokenizers[0].get_vocab_size())])
    words = [piece.strip() for piece in pieces if piece.strip().isalnum()]
    limit = min(model.max_length, model.max_source_length)
    texts = []
    for count in WORD_COUNTS:
        text = " ".join(random.choice(words, count))
        while len(text) > 1 and any(len(tokenizer.encode(text)) > limit for tokenizer in tokenizers):
            text = text[: len(text) // 2].strip()
        texts.append(text)
    return texts


def _pictures(random: np.random.Generator) -> list[Any]:
    """Blurred patches of colour."""
    patches = (Image.fromarray(random.integers(256, size=(6, 6, 3), dtype=np.uint8)) for _ in PICTURE_SIZES)
    return list(map(Image.Image.resize, patches, PICTURE_SIZES, strict=True))
