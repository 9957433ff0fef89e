"""An exported decoder on its own."""

import numpy as np

from ..arguments import MAX_SAMPLES, check_count, generation_kwargs
from ..batching import ROWS_AT_ONCE
from .base import ExportedModel
from .generator import Generator


class ExportedLanguageModel(ExportedModel):
    """An exported `LanguageModel`."""

    def sample(self, n: int = 10, *, seed: int | None = None, temperature: float | None = None) -> list[str]:
        """New texts: for a seed, those of the model in torch.

        Args:
            n, seed, temperature: As for a `LanguageModel`.

        Example:
            >>> exported.sample(3, seed=0) == vae.sample(3, seed=0)
            True
        """
        check_count("n", n, minimum=0, maximum=MAX_SAMPLES)
        options = {} if temperature is None else generation_kwargs(1, temperature)
        options["generator"] = generator = self.generator_for(seed)
        texts: list[str] = []
        while rows := min(ROWS_AT_ONCE, n - len(texts)):
            texts += self._generate(self.start_tokens(rows), self._drawn_conditioning(rows, generator), options)[0]
        return texts

    def _drawn_conditioning(self, rows: int, generator: Generator) -> dict[str, np.ndarray]:
        return {}
