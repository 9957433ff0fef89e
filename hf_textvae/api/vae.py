"""A trained text VAE."""

import warnings
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ..data.holdout import loose_hashes
from ..data.labels import as_label
from ..evaluation.gain import cross_validated_gains
from ..evaluation.latent import VAEEvaluator
from ..inference.decoding import (
    MAX_SAMPLES,
    check_count,
    generation_kwargs,
    generator_for,
)
from ..inference.inputs import as_labels
from ..inference.latent import augmenting, growing
from ..inference.latent.attributes import Attribute, check_labels
from ..inference.latent.labelled_sampling import sample_with_values
from ..inference.latent.meanings import unit_vectors
from ..inference.latent.paraphrasing import STRENGTH, Paraphraser
from ..modeling.errors import BadItem, InputError
from ..modeling.vae import TextVAEModel
from .editing import EditingMethods

if TYPE_CHECKING:
    import pandas as pd


class TextVAE(EditingMethods):
    """A trained text VAE. Results keep the order of their inputs."""

    task = "vae"
    model_class = TextVAEModel
    evaluator = VAEEvaluator

    def sample(
        self,
        n: int = 10,
        *,
        seed: int | None = None,
        temperature: float | None = None,
        label: Any = None,
        attribute: str | None = None,
    ) -> Any:
        """New texts from the fitted prior: a list, or for several labels a pandas frame with `text` and `label`.

        Args:
            n, seed, temperature: As for a `LanguageModel`. With labels, `n` is the most for each.
            label: A value of the attribute that the texts must have, or a list of values.
            attribute: Its name, if the model has several. Without a `label`, all its values are taken.

        Example:
            >>> len(vae.sample(3, label="positive", seed=0))
            3
            >>> vae.sample(3, attribute="sentiment", seed=0).label.value_counts().to_dict()
            {'negative': 3, 'positive': 3}
        """
        if label is None and attribute is None:
            return super().sample(n, seed=seed, temperature=temperature)
        known = Attribute.of(self.model, attribute)
        is_one = label is not None and np.ndim(label) == 0 and not isinstance(label, set)
        asked = known.values if label is None else [label] if is_one else label
        values = list(dict.fromkeys(known.index(as_label(value)) for value in asked))
        check_count("n", n, minimum=0, maximum=MAX_SAMPLES // max(len(values), 1))
        options: dict[str, Any] = {"num_beams": 1} if temperature is None else generation_kwargs(1, temperature)
        found = sample_with_values(
            self.model, self.processor, known, values, n, options | {"generator": generator_for(seed)}
        )
        if short := [known.values[value] for value, texts in zip(values, found, strict=True) if len(texts) < n]:
            warnings.warn(
                f"The model found fewer than {n} texts for {len(short)} of {len(values)} labels, such as {short[0]!r}. "
                "Fit the attribute on more texts, or train for longer.",
                stacklevel=2,
            )
        rows = [(text, known.values[value]) for value, texts in zip(values, found, strict=True) for text in texts]
        return found[0] if is_one else _labelled_frame(rows)

    def augment(
        self, texts: Any, n: int = 5, strength: float = STRENGTH, seed: int | torch.Generator | None = None
    ) -> list[list[augmenting.Neighbour]]:
        """For each text, up to `n` paraphrases, each with its distance. Names, numbers and negations are kept.

        A plain VAE gives texts that are merely near, and their meaning can drift.

        Args:
            texts: As for `embed`.
            n: For each text.
            strength: The deviation of the noise; the prior's is 1.
            seed: A number, or a generator.

        Example:
            >>> text, distance = vae.augment("the soup was very good .", n=2, seed=0)[0][0]
        """
        check_count("n", n, maximum=augmenting.MAX_NEIGHBOURS)
        if not 0 < strength <= 10:
            raise InputError(
                f"`strength` is {strength}; give a number above 0 and up to 10. At 1 the noise is as wide as the prior."
            )
        generator, (strings, examples) = generator_for(seed), self._prepare(texts)
        if self.model.config.meaning_size:
            return Paraphraser(self.model, self.processor)(strings, examples, [n] * len(strings), strength, generator)
        found = augmenting.augment(self.model, self.processor, strings, examples, n, strength, generator)
        if any(len(neighbours) < n for neighbours in found):
            warnings.warn(
                f"Some texts have fewer than {n} different neighbours. A higher `strength` finds more.", stacklevel=2
            )
        return found

    def grow(
        self, texts: Any, labels: Any, unlabelled: Any = None, per_label: int = 50, seed: int | None = 0
    ) -> "pd.DataFrame":  # noqa: UP037 (`inspect.signature` would look the name up)
        """New texts for each label, to add to the given ones. None is a copy of a given text or of a training text.

        The frame has `text` and `label`. Its `attrs["gain"]` has two classifiers' cross-validated accuracies.

        Args:
            texts: As for `embed`.
            labels: One for each text, with two texts or more for each value.
            unlabelled: Texts of the same kind. By default the model's own samples stand in for them.
            per_label: The most to write.
            seed: The same one gives the same texts.

        Example:
            >>> grown = vae.grow(rows.text[:20], rows.topic[:20], unlabelled=rows.text[20:], per_label=5)
            >>> list(grown.columns)
            ['text', 'label']
        """
        self._require_meaning("`grow`")
        check_count("per_label", per_label)
        generator, strings = generator_for(seed), self._strings(texts)
        values = as_labels(labels, len(strings))
        different = {(value, key) for value, key in zip(values, loose_hashes(strings), strict=True)}
        check_labels("label", sorted(value for value, _ in different), "different texts", growing.MIN_TEXTS_A_LABEL)
        try:
            pool = None if unlabelled is None else self._strings(unlabelled)
        except BadItem as error:
            raise InputError(f"The unlabelled text at position {error.position} {error.problem}") from error
        names, classes = np.unique(values, return_inverse=True)
        grown = growing.grow(self.model, self.processor, strings, classes, pool, per_label, generator)
        gains = cross_validated_gains(strings, classes, grown, unit_vectors(self.model, self.processor, grown.texts))
        if not any(gain.is_clear for gain in gains.values()):
            warnings.warn("In cross-validation the new texts bring no clear gain. Do not count on them.", stacklevel=2)
        frame = _labelled_frame(list(zip(grown.texts, names[grown.classes].tolist(), strict=True)))
        frame.attrs["gain"] = {name: asdict(gain) for name, gain in gains.items()}
        return frame


def _labelled_frame(rows: list[tuple[str, str]]) -> pd.DataFrame:
    import pandas as pd  # slow to import

    return pd.DataFrame(rows, columns=["text", "label"])
