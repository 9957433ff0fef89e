"""A trained text VAE."""

import os
import warnings
from typing import Any

import numpy as np
import torch

from hf_textvae_options import ReadOptions

from ..data.dataset import Examples
from ..data.labels import as_label, class_names
from ..data.table import read_table
from ..evaluation.latent import VAEEvaluator
from ..evaluation.verdict import COLLAPSED_GAIN
from ..inference.decoding import (
    MAX_SAMPLES,
    check_count,
    decode_latents,
    generation_kwargs,
    generator_for,
    room_to_rewrite,
)
from ..inference.inputs import as_list, as_texts, vae_examples
from ..inference.latent import augmenting, editing
from ..inference.latent.attributes import Attribute, check_labels
from ..inference.latent.geometry import path_between
from ..inference.latent.outliers import (
    MIN_CALIBRATION_TEXTS,
    Outlier,
    OutlierScale,
    costs,
    fit_outlier_scale,
    surprising_words,
)
from ..inference.scoring import posteriors
from ..modeling.errors import InputError
from ..modeling.summary import TrainingSummary
from ..modeling.vae import TextVAEModel
from .base import LanguageModel


class TextVAE(LanguageModel):
    """A trained text VAE. Results keep the order of their inputs."""

    model: TextVAEModel
    task = "vae"
    model_class = TextVAEModel
    evaluator = VAEEvaluator

    def embed(self, texts: Any) -> np.ndarray:
        """The posterior mean of each text, [texts, latent].

        Args:
            texts: A string, a sequence of strings, or a `Path` to a data file.

        Example:
            >>> len(vae.embed(["the soup was good .", "the room is bad ."]))
            2
        """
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

    def sample(
        self,
        n: int = 10,
        *,
        seed: int | None = None,
        temperature: float | None = None,
        label: Any = None,
        attribute: str | None = None,
    ) -> list[str]:
        """New texts from the fitted prior.

        Args:
            n, seed, temperature: As for a `LanguageModel`.
            label: Keep only texts with this value of the attribute.
            attribute: Its name, if the model has several.

        Example:
            >>> len(vae.sample(3, label="positive", seed=0))
            3
        """
        if label is None and attribute is None:
            return super().sample(n, seed=seed, temperature=temperature)
        check_count("n", n, minimum=0, maximum=MAX_SAMPLES)
        options: dict[str, Any] = {"num_beams": 1} if temperature is None else generation_kwargs(1, temperature)
        known = Attribute.of(self.model, attribute)
        options["generator"] = generator_for(seed)
        return editing.sample_with_value(self.model, self.processor, known, as_label(label), n, options)

    def interpolate(self, a: str, b: str, steps: int = 7, *, spherical: bool = True, num_beams: int = 1) -> list[str]:
        """Decode evenly spaced points between two texts' latents.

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
        start, end = torch.from_numpy(self.embed([a, b]))
        return self.decode(path_between(start, end, steps, spherical), num_beams=num_beams)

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

    def augment(
        self, texts: Any, n: int = 5, strength: float = 0.5, seed: int | torch.Generator | None = None
    ) -> list[list[augmenting.Neighbour]]:
        """For each text, different texts near it, each with its distance. Their meaning can drift.

        Args:
            texts: As for `embed`.
            n: For each text.
            strength: The deviation of the noise; the prior's is 1.
            seed: A number, or a generator.

        Example:
            >>> text, distance = vae.augment("the soup was good .", n=2, seed=0)[0][0]
        """
        check_count("n", n, maximum=augmenting.MAX_NEIGHBOURS)
        if not 0 < strength <= 10:
            raise InputError(
                f"`strength` is {strength}; give a number above 0 and up to 10. At 1 the noise is as wide as the prior."
            )
        found = augmenting.augment(self.model, self.processor, *self._prepare(texts), n, strength, generator_for(seed))
        if any(len(neighbours) < n for neighbours in found):
            warnings.warn(
                f"Some texts have fewer than {n} different neighbours. A higher `strength` finds more.", stacklevel=2
            )
        return found

    @property
    def attributes(self) -> dict[str, list[str]]:
        """The fitted attributes and their values."""
        self.model.drop_stale_results()
        return {name: attribute["values"] for name, attribute in (self.model.config.attributes or {}).items()}

    def fit_attribute(self, name: str, texts: Any, labels: Any) -> dict[str, Any]:
        """Learn an attribute, and return how editing it went on held-out texts. `save_pretrained` keeps it.

        Args:
            name: To call it by.
            texts: As for `embed`.
            labels: One for each text, with five texts or more for each value.

        Example:
            >>> report = vae.fit_attribute("tense", rows.text, rows.tense)
        """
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
        """Each text, moved just far enough to have another value of an attribute.

        Args:
            texts: As for `embed`.
            attribute: Its name, if the model has several.
            to: The value.
            confidence: That the probe must have in it. A higher one changes more of the wording.

        Example:
            >>> edited = vae.edit("the soup was very good .", "sentiment", to="negative")
        """
        return [result.text for result in self.edit_in_detail(texts, attribute, to=to, confidence=confidence)]

    def edit_in_detail(
        self, texts: Any, attribute: str | None = None, *, to: Any, confidence: float = editing.CONFIDENCE
    ) -> list[editing.Edit]:
        """As `edit`, with whether it worked, the size of the move and the share of the wording kept.

        Args:
            texts, attribute, to, confidence: As for `edit`.

        Example:
            >>> vae.edit_in_detail("the soup was very good .", "sentiment", to="negative")[0].changed
            True
        """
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
        """How unusual each text is for its length. Ordinary texts score about 0, with a spread of about 1.

        Args:
            texts: As for `embed`.

        Example:
            >>> int(vae.score(["the soup was very good .", "zebra quantum zebra"]).argmax())
            1
        """
        strings, examples = self._prepare(texts)
        return OutlierScale.of(self.model).score(strings, costs(self.model, examples))

    def outliers(self, texts: Any, false_alarm_rate: float = 0.01) -> list[Outlier]:
        """The unusual texts, each with its `index`, `score`, `p_value` and `surprising_words`.

        Args:
            texts: As for `embed`.
            false_alarm_rate: The share of ordinary texts that may be among them.

        Example:
            >>> [found.index for found in vae.outliers(["the soup was very good .", "zebra quantum zebra"])]
            [1]
        """
        scale = OutlierScale.of(self.model)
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
        """Set what `score` and `outliers` count as ordinary.

        Args:
            texts: Ordinary ones, best a thousand. Any that the model was trained on are left out.

        Example:
            >>> vae.calibrate(Path("more-reviews.txt"))
        """
        given = self._strings(texts)
        seen = self.training_hashes().contain(given)
        strings, examples = self._prepare([text for text, is_seen in zip(given, seen, strict=True) if not is_seen])
        if len(strings) < MIN_CALIBRATION_TEXTS:
            raise InputError(
                f"Calibration needs at least {MIN_CALIBRATION_TEXTS} texts that the model was not trained on; "
                f"got {len(strings)}. A thousand is good."
            )
        self.model.vouch_for_weights()
        fit_outlier_scale(self.model, examples, strings)

    def _strings(self, texts: Any) -> list[str]:
        if isinstance(texts, os.PathLike):
            table = read_table(texts, ReadOptions(), "test")
            table.require_every_row()
            texts = table.values("text")
        return as_texts(texts)

    def _was_found_collapsed(self) -> bool:
        held_out = TrainingSummary.of(self.model.config).held_out or {}
        return bool(held_out.get("latent_gain", COLLAPSED_GAIN) < COLLAPSED_GAIN)

    def _prepare(self, texts: Any) -> tuple[list[str], Examples]:
        if self._was_found_collapsed():
            self.model.drop_stale_results()
        if self._was_found_collapsed():
            warnings.warn(
                "This model is collapsed: its output will not depend on the input. Train it again with `rate`.",
                stacklevel=3,
            )
        strings = self._strings(texts)
        return strings, vae_examples(self.model, self.processor, strings)
