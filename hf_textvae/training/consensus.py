"""Fitting the regression from a picture to the phrases of its captions."""

from collections import Counter
from statistics import fmean

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional as F

from hf_textvae_runtime.consensus import Consensus, Phrases, phrases_of

from ..data.holdout import hashes
from ..data.words import plain_words

MAX_PHRASES = 20_000
MAX_TOPICS = 128
PICTURES_A_TOPIC = 2  # at least, so that no one picture's vector can be read from the map
RIDGE = 0.7  # for pictures of unit length


def fit_consensus(pooled: Tensor, captions: list[list[str]]) -> Consensus | None:
    """None if no phrase describes two pictures."""
    pictures = Counter(phrase for own in captions for phrase in _phrases_in(own))
    common = [phrase for phrase, count in pictures.most_common(MAX_PHRASES) if count > 1]
    if not common:
        return None
    keys = hashes(common).view(np.int64)
    counts = np.array([pictures[phrase] for phrase in common])[keys.argsort()]
    phrases = Phrases(np.sort(keys), np.log(len(captions) / np.append(counts, 1)))

    texts, sizes = [text for own in captions for text in own], np.array([len(own) for own in captions])
    averaging = csr_array((1 / sizes.repeat(sizes), (np.arange(len(sizes)).repeat(sizes), np.arange(len(texts)))))
    targets = averaging @ csr_array(phrases.entries(texts), shape=(len(texts), len(keys)))  # [pictures, phrases]
    mean = torch.from_numpy(targets.mean(0)).float()
    inputs = F.normalize(pooled - pooled.mean(0))
    left, spreads, axes = torch.linalg.svd(inputs, full_matrices=False)
    weights = torch.from_numpy((targets.T @ left.numpy()).T).float() - left.sum(0)[:, None] * mean
    weights *= (spreads / (spreads**2 + RIDGE))[:, None]

    # The topics are the directions in which the predictions vary most.
    predictions = spreads[:, None] * weights
    count = min(MAX_TOPICS, len(captions) // PICTURES_A_TOPIC)
    topics = torch.linalg.svd(predictions, full_matrices=False)[2][:count]
    to_phrases = torch.cat([topics, mean[None]]).half()
    usual_words = fmean(len(plain_words(text)) for text in texts)
    to_topics = axes.T @ (weights @ topics.T)
    return Consensus(phrases, pooled.mean(0).numpy(), to_topics.numpy(), to_phrases.numpy(), usual_words)


def _phrases_in(texts: list[str]) -> list[str]:
    """Each once, in an order that is the same in every run."""
    return list(dict.fromkeys(phrase for text in texts for own in phrases_of(text) for phrase in own))
