"""Ranking a picture's beams by the words that people used for pictures like it (after Devlin et al. 2015).

From few pictures a decoder learns the language of captions, but leans too little on what it sees. A ridge regression
from the picture to its captions' phrases needs far fewer, and can choose among the decoder's beams.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional as F

from ..data.holdout import hashes
from ..data.words import ngram_counts, plain_words
from ..modeling.attachments import attachment_name
from ..modeling.errors import InputError
from ..modeling.source_conditioned import SourceConditionedModel

ORDERS = (1, 2, 3, 4)  # words in a phrase
BEAMS = 48  # to choose from
WEIGHT = 12.0  # of agreement, beside a beam's log-probability a token
LENGTH_DEVIATION = 7.0  # words


def phrases_of(text: str) -> list[Counter[str]]:
    words = plain_words(text)
    return [Counter({" ".join(run): count for run, count in ngram_counts(words, order).items()}) for order in ORDERS]


@dataclass
class Phrases:
    """Those that describe more than one training picture. Like a vocabulary, their hashes can give them away."""

    keys: np.ndarray  # rising
    rarities: np.ndarray  # inverse document frequencies; the last is that of any other phrase

    def vectors(self, texts: Sequence[str]) -> csr_array:
        """TF-IDF, with each order at unit length. A phrase that is repeated adds only to that length."""
        owners = [(part, phrase, count) for part, own in enumerate(_parts(texts)) for phrase, count in own.items()]
        parts, counts = (np.array([owner[place] for owner in owners], int) for place in (0, 2))
        keys = hashes(phrase for _, phrase, _ in owners).view(np.int64)
        places = np.searchsorted(self.keys, keys)
        known = self.keys.take(places, mode="clip") == keys
        rarities = self.rarities[np.where(known, places, -1)]
        lengths = np.sqrt(np.bincount(parts, (counts * rarities) ** 2))[parts].clip(min=1e-9)
        entries = (rarities / lengths)[known], (parts[known] // len(ORDERS), places[known])
        return csr_array(entries, shape=(len(texts), len(self.keys)))


def _parts(texts: Sequence[str]) -> list[Counter[str]]:
    return [own for text in texts for own in phrases_of(text)]


@dataclass
class Consensus:
    phrases: Phrases
    centre: Tensor  # [channels], of the pictures
    to_topics: Tensor  # [channels, topics]
    to_phrases: Tensor  # [topics + 1, phrases]; the last row is the captions' mean
    usual_words: float

    def agreement(self, pooled: Tensor, texts: Sequence[str]) -> np.ndarray:
        """About the CIDEr, from 0 to 4, that each text can expect. Each picture has as many; [pictures, texts]."""
        topics = F.pad(F.normalize(pooled - self.centre) @ self.to_topics, (0, 1), value=1).numpy()
        vectors = self.phrases.vectors(texts)
        used = np.unique(vectors.indices)
        own = (vectors[:, used] @ self.to_phrases.numpy()[:, used].astype(np.float32).T).reshape(
            len(topics), -1, topics.shape[1]
        )
        gaps = np.array([len(plain_words(text)) for text in texts]).reshape(len(topics), -1) - self.usual_words
        return np.asarray((own * topics[:, None]).sum(2) * np.exp(-0.5 * (gaps / LENGTH_DEVIATION) ** 2))

    def store(self, model: SourceConditionedModel) -> None:
        parts = vars(self.phrases) | {name: part for name, part in vars(self).items() if name != "phrases"}
        tensors = {name: torch.as_tensor(part).contiguous() for name, part in parts.items()}
        model.config.consensus = attachment_name("consensus", tensors)
        model.attach(model.config.consensus, tensors)

    @classmethod
    def of(cls, model: SourceConditionedModel) -> Self | None:
        if model.config.consensus:
            model.drop_stale_results()
        if not (file := model.config.consensus):
            return None
        try:
            parts = dict(model.attached[file])
            phrases = Phrases(parts.pop("keys").numpy(), parts.pop("rarities").numpy())
            return cls(phrases, usual_words=float(parts.pop("usual_words")), **parts)
        except (KeyError, TypeError) as error:
            raise InputError(f"This model's {file} is missing or damaged. Copy the model again.") from error
