"""An exported captioner, translator or summariser."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from .. import consensus
from ..batching import source_groups
from ..candidates import best_candidates, prefix_tokens, write_paragraphs
from ..caption_methods import CaptionMethods
from ..errors import InputError
from ..inputs import as_images_or_texts
from ..paragraphs import paragraph_for
from ..texts import Candidate
from .base import ExportedModel
from .pixels import PixelFormat
from .tokenizer import TextTokenizer

POOLED = "pooled"  # the encoder's one output that is not for the decoder


class ExportedCaptioner(ExportedModel, CaptionMethods):
    """An exported `Captioner`, with its `caption` and `n_best`. It gives no confidences."""

    def encode(self, items: list[Any], rows_each: int) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
        """Batches of images or texts: their places among `items`, and the encoder's outputs."""
        if self.manifest.pixels is None:
            tokens, lengths = self._source_tokenizer.encode(items)
            for rows in source_groups(lengths, rows_each):
                input_ids = self._source_tokenizer.pad([tokens[row] for row in rows])
                yield rows, self.folder.run("encoder", input_ids=input_ids)
            return
        pixels = PixelFormat(**self.manifest.pixels)
        for rows in source_groups(np.ones(len(items), int), rows_each):
            # One at a time: a picture's patches are rows enough for the multiplies, and memory stays small.
            each = [self.folder.run("encoder", pixel_values=pixels.pixel_values(items[row])) for row in rows]
            yield rows, {name: np.concatenate([own[name] for own in each]) for name in each[0]}

    def _usual_beams(self) -> int:
        return int(self.manifest.search["num_beams"]) if self._consensus is None else consensus.BEAMS

    def _candidates(
        self,
        inputs: Any,
        options: dict[str, Any],
        prefix: str,
        banned_words: list[str],
        confidence: bool,
        by_sentence: bool | None,
    ) -> list[list[Candidate]]:
        if confidence:
            raise InputError("An exported model gives no `confidence`. Use the model that it was exported from.")
        items = as_images_or_texts(inputs, self.manifest.reads_images)
        paragraphs = [paragraph_for(self.manifest, item, by_sentence) for item in items]
        return write_paragraphs(paragraphs, prefix, partial(self._write_whole, options, banned_words))

    def _write_whole(
        self, options: dict[str, Any], banned_words: list[str], items: list[Any], prefix: str
    ) -> list[list[Candidate]]:
        prompt = prefix_tokens(prefix, self._tokens_of, self.tokenizer.backend) if prefix else self.start_tokens(1)
        found: dict[int, list[Candidate]] = {}
        for rows, conditioning in self.encode(items, max(options["num_return_sequences"], options["num_beams"])):
            pooled = conditioning.pop(POOLED)
            generate = partial(self._generate, prompt.repeat(len(rows), 0), conditioning, banned_words=banned_words)
            found |= zip(rows, best_candidates(generate, options, pooled, lambda: self._consensus), strict=True)
        return [found[row] for row in range(len(items))]

    def _tokens_of(self, texts: list[str]) -> np.ndarray:
        return self.tokenizer.pad(self.tokenizer.encode(texts)[0])

    @cached_property
    def _source_tokenizer(self) -> TextTokenizer:
        return self.folder.tokenizer("encoder_tokenizer")

    @cached_property
    def _consensus(self) -> consensus.Consensus | None:
        is_ranked = "consensus.npz" in self.manifest.files
        return consensus.Consensus.from_arrays(self.folder.arrays("consensus")) if is_ranked else None
