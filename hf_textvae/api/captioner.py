"""A trained captioner, translator or summariser."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ..data.tokens import Examples, Sources
from ..inference.decoding import MAX_BEAMS, Candidate, check_count, decode_sources, generator_for, search_options
from ..inference.images import prepare_images
from ..inference.inputs import as_sources, as_texts, tokenized, tokenized_sources
from ..inference.scoring import text_losses
from ..modeling.errors import InputError
from .base import TrainedModel


class Captioner(TrainedModel):
    """`inputs` are image paths or PIL images, or strings for a model that reads text. Results keep their order."""

    task = "caption"

    def caption(
        self,
        inputs: Any,
        *,
        num_beams: int | None = None,
        length_penalty: float | None = None,
        temperature: float = 0.0,
        seed: int | torch.Generator | None = None,
        max_new_tokens: int | None = None,
    ) -> list[str]:
        """One text for each input: by five beams, or by sampling if given a temperature."""
        beams = (
            num_beams if num_beams is not None else 1 if temperature else self.model.generation_config.num_beams or 1
        )
        options = search_options(
            beams,
            temperature,
            length_penalty=length_penalty,
            max_new_tokens=max_new_tokens,
            generator=generator_for(seed),
        )
        return [candidates[0].text for candidates in self._write(inputs, options)]

    def n_best(
        self, inputs: Any, n: int = 5, *, num_beams: int | None = None, length_penalty: float | None = None
    ) -> list[list[Candidate]]:
        """For each input, the `n` best texts that beam search finds, with their scores."""
        check_count("n", n, most=MAX_BEAMS)
        beams = max(n, 5) if num_beams is None else num_beams
        check_count("num_beams", beams, least=max(n, 2))
        return list(self._write(inputs, search_options(beams, length_penalty=length_penalty, num_return_sequences=n)))

    def score(self, inputs: Any, texts: Any) -> np.ndarray:
        """The log-probability in nats of each text, its end included, given its input. One input may serve all."""
        items, strings = as_sources(self.model, inputs), as_texts(texts)
        if len(items) not in (1, len(strings)):
            raise InputError(
                f"Got {len(items)} inputs for {len(strings)} texts; give one for each text, or one for all."
            )
        if not strings:
            return np.zeros(0)
        sources = self._prepare(items).select(np.arange(len(strings)) % len(items))
        return -text_losses(self.model, Examples(tokenized(self.model, self.tokenizer, strings), sources))

    def _prepare(self, items: list[Any]) -> Sources:
        if self.model.config.reads_images:
            return prepare_images(self.model, self.processor, items)
        return tokenized_sources(self.model, self.processor, items)

    def _write(self, inputs: Any, options: dict[str, Any]) -> Iterator[list[Candidate]]:
        if items := as_sources(self.model, inputs):
            yield from decode_sources(self.model, self.tokenizer, self._prepare(items), options)
