"""The methods of a `TextVAE` that compare texts: search, clusters and outliers."""

from typing import Any

import numpy as np

from ..inference.decoding import (
    check_count,
)
from ..inference.latent import clustering
from ..inference.latent.meanings import distinct, unit_vectors, unit_vectors_in_chunks
from ..inference.latent.outliers import (
    MIN_CALIBRATION_TEXTS,
    Outlier,
    OutlierScale,
    costs,
    fit_outlier_scale,
    surprising_words,
)
from ..inference.latent.searching import MAX_MATCHES, Match, nearest
from ..modeling.errors import BadItem, InputError
from .latents import LatentMethods


class MeaningMethods(LatentMethods):
    def similar(self, queries: Any, texts: Any, n: int = 10) -> list[list[Match]]:
        """For each query, the texts nearest in meaning, best first, each with its `index`, `text` and `similarity`.

        Args:
            queries, texts: As for `embed`. They may be of any length.
            n: For each query.

        Example:
            >>> vae.similar("the soup is good .", ["the soup was good .", "we hated the room ."], n=1)[0][0].index
            0
        """
        check_count("n", n)
        try:
            asked = self._strings(queries)
            vectors = unit_vectors(self.model, self.processor, asked)
        except BadItem as error:
            raise InputError(f"The query at position {error.position} {error.problem}") from error
        if not (searched := self._strings(texts)):
            raise InputError("There are no texts to search. Give at least one.")
        if (matches := len(asked) * min(n, len(searched))) > MAX_MATCHES:
            raise InputError(f"That would be {matches:,} matches, over the limit of {MAX_MATCHES:,}. Lower `n`.")
        if not asked:
            return []
        cosines, places = nearest(vectors, unit_vectors_in_chunks(self.model, self.processor, searched), n)
        return [
            [Match(place, searched[place], cosine) for place, cosine in zip(own.tolist(), row.tolist(), strict=True)]
            for own, row in zip(places, cosines, strict=True)
        ]

    def cluster(self, texts: Any, n: int | None = None) -> clustering.Clusters:
        """Group texts by meaning. The result has their `assignments`, and each cluster's `names` and `examples`.

        Args:
            texts: As for `embed`. They may be of any length.
            n: How many clusters. By default the data decides.

        Example:
            >>> len(vae.cluster(rows.text, n=4).names)
            4
        """
        different, copies = distinct(self._strings(texts))
        if n is not None:
            check_count("n", n, minimum=2, maximum=clustering.MAX_CLUSTERS)
        if len(different) < (needed := n or clustering.MIN_CLUSTERED_TEXTS):
            remedy = "lower `n`" if n else "say how many clusters with `n`"
            raise InputError(
                f"There are {len(different):,} different texts, and {needed} are needed. Give more, or {remedy}."
            )
        try:
            vectors = unit_vectors(self.model, self.processor, different)
        except BadItem as error:
            raise BadItem(int((copies == error.position).argmax()), error.problem) from None
        return clustering.cluster(different, vectors, copies, n)

    def score(self, texts: Any) -> np.ndarray:
        """How unusual each text is, in meaning or in wording. Ordinary texts score about 0, with a spread of about 1.

        Args:
            texts: As for `embed`.

        Example:
            >>> int(vae.score(["the soup was very good .", "zebra quantum zebra"]).argmax())
            1
        """
        strings, scale = self._strings(texts), OutlierScale.of(self.model)
        self._warn_if_collapsed()
        return scale.score(strings, costs(self.model, self.processor, strings, scale.ignores_case))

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
        strings = [text for text, is_seen in zip(given, seen, strict=True) if not is_seen]
        if len(strings) < MIN_CALIBRATION_TEXTS:
            raise InputError(
                f"Calibration needs at least {MIN_CALIBRATION_TEXTS} texts that the model was not trained on; "
                f"got {len(strings)}. A thousand is good."
            )
        self.model.vouch_for_weights()
        fit_outlier_scale(self.model, self.processor, strings)
