"""The methods of a `TextVAE` that go from texts to latents and back."""

import os
import warnings
from typing import Any, Literal

import numpy as np

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.latents import check_part, require_meaning

from ..data.dataset import Examples
from ..data.table import read_table
from ..evaluation.verdict import COLLAPSED_GAIN
from ..inference.decoding import (
    check_count,
    decode_latents,
    generation_kwargs,
    generator_for,
    room_to_rewrite,
)
from ..inference.inputs import as_texts, vae_examples
from ..inference.latent.interpolating import interpolate
from ..inference.latent.meanings import unit_vectors
from ..inference.scoring import posteriors
from ..modeling.errors import InputError
from ..modeling.summary import TrainingSummary
from ..modeling.vae import TextVAEModel
from .base import LanguageModel


class LatentMethods(LanguageModel):
    model: TextVAEModel

    def embed(self, texts: Any, part: Literal["meaning", "wording"] | None = None) -> np.ndarray:
        """The posterior mean of each text, [texts, latent]: its meaning, and then its wording.

        Args:
            texts: A string, a sequence of strings, or a `Path` to a data file.
            part: Only that one. Meanings come as unit vectors, for cosines, and may be of texts of any length.

        Example:
            >>> len(vae.embed(["the soup was good .", "the room is bad ."]))
            2
        """
        check_part(part, self.model.config.meaning_size)
        if part == "meaning":
            return unit_vectors(self.model, self.processor, self._strings(texts)).numpy()
        means = posteriors(self.model, self._prepare(texts)[1]).mean.numpy()
        return means[:, self.model.config.meaning_size :].copy() if part else means

    def decode(
        self,
        latents: Any,
        *,
        num_beams: int = 1,
        temperature: float = 0.0,
        seed: int | None = None,
        max_new_tokens: int | None = None,
    ) -> list[str]:
        """One text for each latent.

        Args:
            latents: One from `embed`, or an array of them.
            num_beams: 1 is greedy search.
            temperature: Above 0, sample.
            seed: For sampling.
            max_new_tokens: By default, a few more than in the longest training text.

        Example:
            >>> vae.decode(vae.embed("the soup was very good ."))
            ['the soup was very good .']
        """
        options = generation_kwargs(
            num_beams, temperature, max_new_tokens=max_new_tokens, generator=generator_for(seed)
        )
        return decode_latents(self.model, self.processor, self.model.bottleneck.checked(latents), options)

    def reconstruct(self, texts: Any, *, num_beams: int = 1) -> list[str]:
        """Each text, decoded from its own embedding.

        Args:
            texts: As for `embed`.
            num_beams: 1 is greedy search.

        Example:
            >>> vae.reconstruct("the soup was very good .")
            ['the soup was very good .']
        """
        examples = self._prepare(texts)[1]
        order = np.argsort(examples.texts.lengths, kind="stable")  # like lengths finish together
        latents = posteriors(self.model, examples).mean[order]
        written = self.decode(
            latents, num_beams=num_beams, max_new_tokens=room_to_rewrite(self.model, examples.texts.lengths)
        )
        return [written[place] for place in np.argsort(order)]

    def interpolate(self, a: str, b: str, steps: int = 7, *, spherical: bool = True, num_beams: int = 1) -> list[str]:
        """Texts at even steps from the meaning of one text to that of another.

        Args:
            a, b: The first and the last text.
            steps: How many texts to return, both ends included.
            spherical: Follow an arc, and not the straight line.
            num_beams: 1 is greedy search.

        Example:
            >>> len(vae.interpolate("the soup was good .", "the room is bad .", steps=5))
            5
        """
        check_count("steps", steps, minimum=2)
        ends, examples = self._prepare([a, b])
        latents = posteriors(self.model, examples).mean
        return interpolate(self.model, self.processor, ends, latents, steps, spherical, num_beams)

    def analogy(self, a: str, b: str, c: str, *, num_beams: int = 1) -> str:
        """What is to `c` as `b` is to `a`.

        Args:
            a, b, c: Texts.
            num_beams: 1 is greedy search.

        Example:
            >>> vae.analogy("the soup was very good .", "the soup is very good .", "the room was rather bad .")
            'the room is rather bad .'
        """
        first, second, third = self.embed([a, b, c])
        return self.decode(third + second - first, num_beams=num_beams)[0]

    def walk(self, text: str, dimension: int, *, steps: int = 7, span: float = 3.0) -> list[str]:
        """A text as one dimension of its latent varies.

        Args:
            text: To start from.
            dimension: Counted from 0.
            steps: How many texts to return.
            span: The dimension goes from minus this to plus this.

        Example:
            >>> len(vae.walk("the soup was good .", dimension=0, steps=3))
            3
        """
        check_count("steps", steps, minimum=2)
        if dimension not in range(size := self.model.config.latent_size):
            raise InputError(f"`dimension` is {dimension}; this model has dimensions 0 to {size - 1}.")
        latents = self.embed([text]).repeat(steps, 0)
        latents[:, dimension] = np.linspace(-span, span, steps)
        return self.decode(latents)

    def _strings(self, texts: Any) -> list[str]:
        if isinstance(texts, os.PathLike):
            table = read_table(texts, ReadOptions(), "test")
            table.require_every_row()
            texts = table.values("text")
        return as_texts(texts)

    def _was_found_collapsed(self) -> bool:
        held_out = TrainingSummary.of(self.model.config).held_out or {}
        return bool(held_out.get("latent_gain", COLLAPSED_GAIN) < COLLAPSED_GAIN)

    def _warning(self) -> str:
        if self._was_found_collapsed():
            self.model.drop_stale_results()
        if self._was_found_collapsed():
            return "This model is collapsed: its output will not depend on the input. Train it again with `rate`."
        return ""

    def _warn_if_collapsed(self) -> None:
        if warning := self._warning():
            warnings.warn(warning, stacklevel=4)

    def _prepare(self, texts: Any) -> tuple[list[str], Examples]:
        self._warn_if_collapsed()
        strings = self._strings(texts)
        return strings, vae_examples(self.model, self.processor, strings)

    def _require_meaning(self, job: str) -> None:
        require_meaning(job, self.model.config.meaning_size)
