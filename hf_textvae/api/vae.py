"""A trained text VAE."""

import os
import warnings
from typing import Any

import numpy as np
import torch

from ..data.columns import ReadOptions
from ..data.labels import as_label, class_names
from ..data.table import read_table
from ..data.tokens import Examples
from ..evaluation.verdict import COLLAPSED_GAIN
from ..inference import augmenting, editing
from ..inference.attributes import Attribute, check_labels
from ..inference.decoding import (
    MAX_SAMPLES,
    check_count,
    decode_latents,
    generator_for,
    room_to_rewrite,
    search_options,
)
from ..inference.geometry import path_between
from ..inference.inputs import as_list, as_texts, vae_examples
from ..inference.outliers import FEWEST_TEXTS, Calibration, Outlier, calibrate, costs, surprising_words
from ..inference.scoring import posteriors
from ..modeling.errors import InputError
from .base import LanguageModel


class TextVAE(LanguageModel):
    """`texts` is one string, any sequence of strings, or a `Path` to a data file. Results keep its order."""

    task = "vae"

    def embed(self, texts: Any) -> np.ndarray:
        """The posterior mean of each text, [texts, latent]."""
        return posteriors(self.model, self._prepare(texts)[1]).mean.numpy()

    def decode(
        self,
        latents: Any,
        *,
        num_beams: int = 1,
        temperature: float = 0.0,
        seed: int | None = None,
        max_new_tokens: int | None = None,
    ) -> list[str]:
        """One text for each latent: greedy, unless given beams or a temperature."""
        options = search_options(num_beams, temperature, max_new_tokens=max_new_tokens, generator=generator_for(seed))
        return decode_latents(self.model, self.processor, self.model.as_latents(latents), options)

    def reconstruct(self, texts: Any, *, num_beams: int = 1) -> list[str]:
        """Each text, decoded from its own embedding."""
        examples = self._prepare(texts)[1]
        order = np.argsort(examples.texts.lengths, kind="stable")  # like lengths finish together
        latents = posteriors(self.model, examples).mean[order]
        written = self.decode(
            latents, num_beams=num_beams, max_new_tokens=room_to_rewrite(self.model, examples.texts.lengths)
        )
        return [written[place] for place in np.argsort(order)]

    def sample(
        self,
        n: int = 10,
        *,
        seed: int | None = None,
        temperature: float | None = None,
        label: Any = None,
        attribute: str | None = None,
    ) -> list[str]:
        """New texts from the fitted prior; with `label`, only ones that have that value of the attribute."""
        if label is None and attribute is None:
            return super().sample(n, seed=seed, temperature=temperature)
        check_count("n", n, least=0, most=MAX_SAMPLES)
        options: dict[str, Any] = {"num_beams": 1} if temperature is None else search_options(1, temperature)
        known = Attribute.of(self.model, attribute)
        options["generator"] = generator_for(seed)
        return editing.sample_with_value(self.model, self.processor, known, as_label(label), n, options)

    def interpolate(self, a: str, b: str, steps: int = 7, *, spherical: bool = True, num_beams: int = 1) -> list[str]:
        """`steps` texts from the reconstruction of `a` to that of `b`."""
        check_count("steps", steps, least=2)
        start, end = torch.from_numpy(self.embed([a, b]))
        return self.decode(path_between(start, end, steps, spherical), num_beams=num_beams)

    def analogy(self, a: str, b: str, c: str, *, num_beams: int = 1) -> str:
        """What is to `c` as `b` is to `a`."""
        first, second, third = self.embed([a, b, c])
        return self.decode(third + second - first, num_beams=num_beams)[0]

    def walk(self, text: str, dimension: int, *, steps: int = 7, span: float = 3.0) -> list[str]:
        """The text as one dimension of its latent goes from -`span` to `span`."""
        check_count("steps", steps, least=2)
        if dimension not in range(size := self.model.config.latent_size):
            raise InputError(f"dimension is {dimension}; this model has dimensions 0 to {size - 1}.")
        latents = self.embed([text]).repeat(steps, 0)
        latents[:, dimension] = np.linspace(-span, span, steps)
        return self.decode(latents)

    def augment(
        self, texts: Any, n: int = 5, strength: float = 0.5, seed: int | torch.Generator | None = None
    ) -> list[list[augmenting.Neighbour]]:
        """For each text, `n` different texts near it, each with its distance. Their meaning can drift."""
        check_count("n", n, most=augmenting.MAX_NEIGHBOURS)
        if not 0 < strength <= 10:
            raise InputError(
                f"strength is {strength}; give a number above 0 and up to 10. At 1 the noise is as wide as the prior."
            )
        found = augmenting.augment(self.model, self.processor, *self._prepare(texts), n, strength, generator_for(seed))
        if any(len(neighbours) < n for neighbours in found):
            warnings.warn(
                f"Some texts have fewer than {n} different neighbours. A higher strength finds more.", stacklevel=2
            )
        return found

    @property
    def attributes(self) -> dict[str, list[str]]:
        """The fitted attributes and their values."""
        self.model.drop_stale_results()
        return {name: attribute["values"] for name, attribute in (self.model.config.attributes or {}).items()}

    def fit_attribute(self, name: str, texts: Any, labels: Any) -> dict[str, Any]:
        """Learn a named attribute, and return how editing it went on held-out texts. `save_pretrained` keeps it."""
        self.model.drop_stale_results()
        strings, examples = self._prepare(texts)
        spellings = [as_label(label) for label in as_list(labels, "a label")]
        values = list(map(class_names(spellings).__getitem__, spellings))
        if len(values) != len(strings):
            raise InputError(f"Got {len(values)} labels for {len(strings)} texts; give one for each.")
        if "" in values:
            raise InputError(
                f"The label at position {values.index('')} is missing. Give it one, or leave its text out."
            )
        check_labels(name, values)
        means = posteriors(self.model, examples).mean
        self.model.vouch_for_weights()
        return editing.fit_attribute(self.model, self.processor, name, strings, means, np.array(values))

    def edit(
        self, texts: Any, attribute: str | None = None, *, to: Any, confidence: float = editing.CONFIDENCE
    ) -> list[str]:
        """Each text, moved just far enough to have the value `to`. A higher `confidence` changes more wording."""
        return [result.text for result in self.edit_in_detail(texts, attribute, to=to, confidence=confidence)]

    def edit_in_detail(
        self, texts: Any, attribute: str | None = None, *, to: Any, confidence: float = editing.CONFIDENCE
    ) -> list[editing.Edit]:
        """As `edit`, with whether it worked, the size of the move and the share of the wording kept."""
        known = Attribute.of(self.model, attribute)
        strings, examples = self._prepare(texts)
        return editing.edit(
            self.model,
            self.processor,
            known,
            strings,
            examples,
            np.full(len(strings), known.index(as_label(to))),
            confidence,
        )

    def score(self, texts: Any) -> np.ndarray:
        """How unusual each text is for its length. Ordinary texts score about 0, with a spread of about 1."""
        strings, examples = self._prepare(texts)
        return Calibration.of(self.model).score(strings, costs(self.model, examples))

    def outliers(self, texts: Any, false_alarm_rate: float = 0.01) -> list[Outlier]:
        """The texts that score higher than all but that share of ordinary ones."""
        scale = Calibration.of(self.model)
        threshold = scale.threshold(false_alarm_rate)
        strings = self._strings(texts)
        scores = self.score(strings)
        rows = np.flatnonzero(scores > threshold)
        words = surprising_words(self.model, self.processor, [strings[row] for row in rows])
        return [
            Outlier(int(row), strings[row], float(scores[row]), float(chance), own)
            for row, chance, own in zip(rows, scale.p_values(scores[rows]), words, strict=True)
        ]

    def calibrate(self, texts: Any) -> None:
        """Set what `score` and `outliers` count as ordinary, leaving out any that the model was trained on."""
        given = self._strings(texts)
        seen = self.training_hashes().contain(given)
        strings, examples = self._prepare([text for text, is_seen in zip(given, seen, strict=True) if not is_seen])
        if len(strings) < FEWEST_TEXTS:
            raise InputError(
                f"Calibration needs at least {FEWEST_TEXTS} texts that the model was not trained on; "
                f"got {len(strings)}. A thousand is good."
            )
        self.model.vouch_for_weights()
        calibrate(self.model, examples, strings)

    def _strings(self, texts: Any) -> list[str]:
        if isinstance(texts, os.PathLike):
            table = read_table(texts, ReadOptions(), "test")
            table.require_every_row()
            texts = table.values("text")
        return as_texts(texts)

    def _was_found_collapsed(self) -> bool:
        held_out = (self.model.config.training_summary or {}).get("held_out", {})
        return bool(held_out.get("latent_gain", COLLAPSED_GAIN) < COLLAPSED_GAIN)

    def _prepare(self, texts: Any) -> tuple[list[str], Examples]:
        if self._was_found_collapsed():
            self.model.drop_stale_results()
        if self._was_found_collapsed():
            warnings.warn(
                "This model is collapsed: its output will not depend on the input. Train it again with --rate.",
                stacklevel=3,
            )
        strings = self._strings(texts)
        return strings, vae_examples(self.model, self.processor, strings)
