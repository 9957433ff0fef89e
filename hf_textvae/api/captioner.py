"""A trained captioner, translator or summariser."""

from typing import Any

import numpy as np
import torch

from hf_textvae_runtime.caption_methods import CaptionMethods

from ..data.dataset import Examples
from ..evaluation.captions import CaptionEvaluator
from ..inference.captioning import Writer, prepare_sources, usual_beams
from ..inference.decoding import Candidate, generator_for
from ..inference.inputs import as_sources, as_texts, tokenized
from ..inference.scoring import sequence_losses
from ..modeling.errors import InputError
from ..modeling.source_conditioned import SourceConditionedModel
from .base import TrainedModel


class Captioner(CaptionMethods, TrainedModel):
    """A trained captioner, translator or summariser. Results keep the order of their inputs."""

    model: SourceConditionedModel
    task = "caption"
    model_class = SourceConditionedModel
    evaluator = CaptionEvaluator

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
        sources = prepare_sources(self.model, self.processor, items).select(np.arange(len(strings)) % len(items))
        return -sequence_losses(self.model, Examples(tokenized(self.model, self.tokenizer, strings), sources))

    def generator_for(self, seed: int | torch.Generator | None) -> torch.Generator | None:
        return generator_for(seed)

    def _usual_beams(self) -> int:
        return usual_beams(self.model)

    def _candidates(
        self,
        inputs: Any,
        options: dict[str, Any],
        prefix: str,
        banned_words: list[str],
        confidence: bool,
        by_sentence: bool | None,
    ) -> list[list[Candidate]]:
        writer = Writer(self.model, self.processor, options, prefix, banned_words, confidence, by_sentence)
        return writer.write(as_sources(self.model, inputs))
