"""Texts as unit vectors, whose cosines say how alike their meanings are."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ...data.dataset import chunked_texts
from ...modeling.errors import BadItem
from ...modeling.processing import Processor
from ...modeling.vae import TextVAEModel
from ...progress import Progress
from ..inputs import vae_examples
from ..scoring import posteriors

TEXTS_AT_ONCE = 4096


def unit_vectors_in_chunks(model: TextVAEModel, processor: Processor, texts: list[str]) -> Iterator[Tensor]:
    """A sentence encoder reads a text of any length. Without one, the whole latent stands in for the meaning."""
    with Progress("Reading texts", len(texts)) as progress:
        for chunk in chunked_texts(texts, TEXTS_AT_ONCE):
            if model.config.meaning_size:
                latents = model.meaning_space(model.meaning.sentence_vectors(chunk)).cpu()
            else:
                try:
                    latents = posteriors(model, vae_examples(model, processor, chunk)).mean
                except BadItem as error:
                    raise BadItem(int(progress.done) + error.position, error.problem) from None
            yield model.bottleneck.unit(latents)
            progress.advance(len(chunk))


def unit_vectors(model: TextVAEModel, processor: Processor, texts: list[str]) -> Tensor:
    """[texts, size], on the CPU."""
    vectors, filled = torch.empty(len(texts), model.config.meaning_size or model.config.latent_size), 0
    for chunk in unit_vectors_in_chunks(model, processor, texts):
        vectors[filled : filled + len(chunk)] = chunk
        filled += len(chunk)
    return vectors


def distinct(texts: list[str]) -> tuple[list[str], np.ndarray]:
    """In order of first appearance, and the place of each text among them."""
    places: dict[str, int] = {}
    owners = np.fromiter((places.setdefault(text, len(places)) for text in texts), np.int64, len(texts))
    return list(places), owners
