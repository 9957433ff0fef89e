"""All that an attribute has to edit with. Its probe is in the config, and the rest in a file beside the weights."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from ...data.spans import without_words
from ...modeling.attachments import Tensors, attachment_name
from ...modeling.errors import InputError
from ...modeling.vae import TextVAEModel
from ..latent.attributes import Attribute
from .editor import Editor, Filling, Request
from .word_classifier import WordClassifier

MAX_MANNERS = 10
_EDITORS: WeakKeyDictionary[TextVAEModel, dict[tuple[str, torch.device], Editor]] = WeakKeyDictionary()


@dataclass
class EditingKit:
    """An attribute from before there were editors has only its probe."""

    attribute: Attribute
    words: WordClassifier | None = None
    trust: tuple[float, float] = (0.0, 1.0)  # in the word classifier and in the probe, as held-out texts bore it out
    editor: Editor | None = None
    _verdicts: dict[str, bool] = field(default_factory=dict, repr=False)  # on words

    def word_logits(self, texts: list[str]) -> np.ndarray:
        """[texts, values]. With those of the probe, they add up to the logits."""
        if self.words is None:
            return np.zeros((len(texts), len(self.attribute.values)))
        return self.trust[0] * self.words.scores(texts)

    def probe_logits(self, latents: Tensor) -> np.ndarray:
        return self.trust[1] * np.asarray(self.attribute.probe(latents))

    @property
    def is_a_subject(self) -> bool:
        """As an intent is, which takes a text's names and numbers with it. A manner, such as sentiment, leaves them."""
        return len(self.attribute.values) > MAX_MANNERS

    @property
    def trusts_words(self) -> bool:
        """Whether what the word classifier doubts, the probe can hardly save."""
        return self.trust[0] > 8 * self.trust[1]

    def is_a_real_word(self, word: str) -> bool:
        """A small decoder can make one up. A real one was in the attribute's texts, or is a token of the editor."""
        if (is_real := self._verdicts.get(word)) is None:
            is_real = self.words is None or self.words.knows(word) or bool(self.editor and self.editor.has_token(word))
            self._verdicts[word] = is_real
        return is_real

    def legible(self, text: str) -> str:
        """A small model is thrown by words that it has never met, so it is not shown them."""
        if self.editor and self.editor.is_pretrained:
            return text
        return without_words(text, lambda word: not self.is_a_real_word(word))

    def fill(self, requests: list[Request], beams: int) -> list[list[Filling]]:
        assert self.editor
        shown = [Request(replace(one, parts=tuple(map(self.legible, one.parts))), value) for one, value in requests]
        return self.editor.fill(shown, beams) if shown else []

    def store(self, model: TextVAEModel) -> None:
        assert self.words is not None
        arrays = vars(self.words) | {"keys": self.words.keys.view(np.int64)}
        tensors: Tensors = {f"words.{name}": torch.tensor(array) for name, array in arrays.items()}
        tensors |= {"trust": torch.tensor(self.trust)} | (self.editor.tensors() if self.editor else {})
        file = attachment_name("editor", tensors)
        replace(self.attribute, file=file).store(model)
        model.attach(file, tensors)

    @classmethod
    def of(cls, model: TextVAEModel, name: str | None) -> Self:
        attribute = Attribute.of(model, name)
        if attribute.file is None:
            return cls(attribute)
        try:
            tensors = model.attached[attribute.file]
            keys, *tables = (tensors[f"words.{part.name}"].numpy() for part in fields(WordClassifier))
            editors, key = _EDITORS.setdefault(model, {}), (attribute.file, model.device)
            if "editor" in tensors and key not in editors:
                editors[key] = Editor.from_tensors(tensors, model.device)
            words_trust, probe_trust = tensors["trust"].tolist()
        except (LookupError, TypeError, ValueError, RuntimeError, zlib.error) as error:
            raise InputError(
                f"The attribute {attribute.name!r} edits with the file {attribute.file}, which is missing or damaged. "
                "Copy the model again, or fit the attribute again."
            ) from error
        words = WordClassifier(keys.view(np.uint64), *tables)
        return cls(attribute, words, (words_trust, probe_trust), editors.get(key))

    @classmethod
    def all_of(cls, model: TextVAEModel) -> Iterator[Self]:
        """Those that are whole."""
        model.drop_stale_results()
        for name in model.config.attributes or {}:
            with suppress(InputError):
                yield cls.of(model, name)


def log_odds(logits: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Of each row's wanted value, against all the others."""
    is_own = np.arange(logits.shape[1]) == wanted[:, None]
    return np.asarray(logits[is_own] - np.logaddexp.reduce(np.where(is_own, -np.inf, logits), axis=1))
