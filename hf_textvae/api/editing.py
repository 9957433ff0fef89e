"""The methods of a `TextVAE` that change some words of a text and keep the rest."""

import os
from typing import Any

import numpy as np

from ..data.holdout import first_copies, hashes
from ..data.labels import as_label
from ..inference.decoding import check_count, check_seed
from ..inference.editing import filling, search
from ..inference.editing.kit import EditingKit
from ..inference.inputs import as_labels, as_list
from ..inference.latent.attributes import CONFIDENCE, MIN_PER_VALUE, check_labels
from ..inference.scoring import embed_written
from ..modeling.errors import InputError
from .meanings import MeaningMethods

FITTING_MINUTES = 5.0


class EditingMethods(MeaningMethods):
    @property
    def attributes(self) -> dict[str, list[str]]:
        """The fitted attributes and their values."""
        self.model.drop_stale_results()
        return {name: attribute["values"] for name, attribute in (self.model.config.attributes or {}).items()}

    def fit_attribute(
        self,
        name: str,
        texts: Any,
        labels: Any,
        *,
        editor: str | os.PathLike[str] | None = None,
        minutes: float | None = None,
        steps: int | None = None,
        seed: int = 0,
    ) -> dict[str, Any]:
        """Learn an attribute and train its editor. Returns how held-out edits went; `save_pretrained` keeps it.

        Args:
            name: To call it by.
            texts: As for `embed`.
            labels: One for each text, with five texts or more for each value.
            editor: A T5 or BART model to start from, "scratch" or "none". By default, as for `train`.
            minutes: The most to take; 5 by default.
            steps: Instead of minutes; repeats exactly.
            seed: Of the editor's training.

        Example:
            >>> report = vae.fit_attribute("tense", rows.text, rows.tense, editor="scratch", steps=20)
        """
        from ..training import attributes as fitting  # slow to import
        from ..training.editor_init import choose_editor

        check_seed(seed)
        check_count("steps", 1 if steps is None else steps, maximum=10**9)
        if minutes is not None and (steps is not None or not 0 < minutes < 10**6):
            raise InputError("Give either `minutes`, a number above 0, or `steps`.")
        self.model.drop_stale_results()
        strings = self._strings(texts)
        values = np.array(as_labels(labels, len(strings)))
        check_labels(name, values)
        rows = first_copies(hashes(f"{value}\n{text}" for text, value in zip(strings, values, strict=True)))
        if np.unique(values[rows], return_counts=True)[1].min() >= MIN_PER_VALUE:  # a copy cannot be held out
            strings, values = [strings[row] for row in rows], values[rows]
        self._warn_if_collapsed()
        seconds, has_meaning = None if steps else 60 * (minutes or FITTING_MINUTES), self.model.config.meaning_size > 0
        choice = choose_editor(os.fspath(editor) if editor else None, strings, has_meaning, seconds)
        args, budget = fitting.editor_budget(seconds, steps, seed, self.model.device)
        encoded = fitting.affordable_rows(strings, values, fitting.characters_to_encode(seconds))
        means = embed_written(self.model, self.processor, [strings[row] for row in encoded])
        data = fitting.Labelled(strings, values, encoded, means)
        self.model.vouch_for_weights()
        return fitting.fit_attribute(self.model, self.processor, name, data, choice, args, budget)

    def edit(self, texts: Any, attribute: str | None = None, *, to: Any, confidence: float = CONFIDENCE) -> list[str]:
        """Each text with another value of an attribute, and as few words changed as can be.

        One that has the value, or that cannot be edited well, comes back as it is; `edit_in_detail` says which.

        Args:
            texts: As for `embed`, but they may be longer than the model reads.
            attribute: Its name, if the model has several.
            to: The value.
            confidence: That an edit has the value. A higher one changes more words, and declines more texts.

        Example:
            >>> edited = vae.edit("the soup was very good .", "sentiment", to="negative")
        """
        return [result.text for result in self.edit_in_detail(texts, attribute, to=to, confidence=confidence)]

    def edit_in_detail(
        self, texts: Any, attribute: str | None = None, *, to: Any, confidence: float = CONFIDENCE
    ) -> list[search.Edit]:
        """As `edit`, with whether each text changed, how, and if it did not, why.

        Args:
            texts, attribute, to, confidence: As for `edit`.

        Example:
            >>> vae.edit_in_detail("the soup was very good .", "sentiment", to="negative")[0].changed
            True
        """
        kit, strings = EditingKit.of(self.model, attribute), self._as_given(texts)
        wanted = np.full(len(strings), kit.attribute.index(as_label(to)))
        self._warn_if_collapsed()
        return search.edit(self.model, self.processor, kit, strings, wanted, confidence)

    def fill(self, texts: Any, n: int = 5, *, label: Any = None, attribute: str | None = None) -> list[list[str]]:
        """For each text, up to `n` ways to fill its blanks, likeliest first. All else in it stays as it is.

        Args:
            texts: As for `embed`. A blank is three underscores or more, and stands for a word or a few.
            n: For each text.
            label: A value of the attribute, which the results are to have.
            attribute: Whose editor writes them. A model without an editor uses its decoder, which does less well.

        Example:
            >>> vae.fill("the soup was very ___ .", n=2, label="negative")[0][0].startswith("the soup was very ")
            True
        """
        check_count("n", n, maximum=filling.MAX_FILLINGS)
        strings, kit = self._as_given(texts), None
        if label is not None or attribute is not None:
            kit = EditingKit.of(self.model, attribute)
        else:
            kit = next((kit for kit in EditingKit.all_of(self.model) if kit.editor), None)
        value = kit.attribute.index(as_label(label)) if kit and label is not None else None
        return filling.fill(self.model, self.processor, strings, n, kit, value)

    def _as_given(self, texts: Any) -> list[str]:
        """Checked, but not tidied."""
        if isinstance(texts, os.PathLike):
            return self._strings(texts)
        self._strings(given := as_list(texts, "a text"))
        return given
