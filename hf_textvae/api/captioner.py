"""A trained captioner, translator or summariser."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ..data.dataset import Examples, Sources
from ..evaluation.captions import CaptionEvaluator
from ..inference.decoding import MAX_BEAMS, Candidate, check_count, decode_sources, generation_kwargs, generator_for
from ..inference.features import prepare_images
from ..inference.inputs import as_sources, as_texts, tokenized, tokenized_sources
from ..inference.scoring import sequence_losses
from ..modeling.captioner import CaptionerModel
from ..modeling.errors import InputError
from .base import TrainedModel


class Captioner(TrainedModel):
    """A trained captioner, translator or summariser. Results keep the order of their inputs."""

    model: CaptionerModel
    task = "caption"
    model_class = CaptionerModel
    evaluator = CaptionEvaluator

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
        """One text for each input.

        Args:
            inputs: Image paths or PIL images, or strings for a model that reads text.
            num_beams: Five by default.
            length_penalty: A higher one favours longer texts.
            temperature: Above 0, sample.
            seed: For sampling: a number, or a generator.
            max_new_tokens: By default, a few more than in the longest training text.

        Example:
            >>> translator.caption("1 2")
            ['eins zwei']
        """
        beams = (
            num_beams if num_beams is not None else 1 if temperature else self.model.generation_config.num_beams or 1
        )
        options = generation_kwargs(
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
        """For each input, the best texts that beam search finds, with their scores.

        Args:
            inputs, length_penalty: As for `caption`.
            n: For each input.
            num_beams: `n` or more.

        Example:
            >>> translator.n_best("1 2", n=3)[0][0].text
            'eins zwei'
        """
        check_count("n", n, maximum=MAX_BEAMS)
        beams = max(n, 5) if num_beams is None else num_beams
        check_count("num_beams", beams, minimum=max(n, 2))
        return list(
            self._write(inputs, generation_kwargs(beams, length_penalty=length_penalty, num_return_sequences=n))
        )

    def score(self, inputs: Any, texts: Any) -> np.ndarray:
        """The log-probability in nats of each text, its end included, given its input.

        Args:
            inputs: As for `caption`: one for each text, or one for all.
            texts: Strings.

        Example:
            >>> int(translator.score("1 2", ["drei vier", "eins zwei"]).argmax())
            1
        """
        items, strings = as_sources(self.model, inputs), as_texts(texts)
        if len(items) not in (1, len(strings)):
            raise InputError(
                f"Got {len(items)} inputs for {len(strings)} texts; give one for each text, or one for all."
            )
        if not strings:
            return np.zeros(0)
        sources = self._prepare(items).select(np.arange(len(strings)) % len(items))
        return -sequence_losses(self.model, Examples(tokenized(self.model, self.tokenizer, strings), sources))

    def _prepare(self, items: list[Any]) -> Sources:
        if self.model.config.reads_images:
            return prepare_images(self.model, self.processor, items)
        return tokenized_sources(self.model, self.processor, items)

    def _write(self, inputs: Any, options: dict[str, Any]) -> Iterator[list[Candidate]]:
        if items := as_sources(self.model, inputs):
            yield from decode_sources(self.model, self.tokenizer, self._prepare(items), options)
