"""False alarms on fresh text, and AUROC against other corpora beside a word bigram model.

Usage: outliers.py MODEL TRAINING_DATA FRESH_DATA OTHER_DATA...
Other corpora are put in lower case, split as Yelp is, and matched to the fresh texts word count for word count.
"""

import math
import re
import sys
from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
from sklearn.metrics import roc_auc_score

from hf_textvae import TextVAE
from hf_textvae.data.table import read_table
from hf_textvae.inference.latent.outliers import Costs, OutlierScale
from hf_textvae_options import ReadOptions


def read(data):
    return list(read_table(data, ReadOptions()).values("text"))


def like_yelp(text):
    return " ".join(re.sub(r"(n't|'(?:s|m|re|ve|ll|d)\b|[.,!?;:()])", r" \1", text.lower()).split())


def matched(ours, theirs):
    by_length = defaultdict(list)
    for text in theirs:
        by_length[len(text.split())].append(text)
    pairs = [(text, others.pop()) for text in ours if (others := by_length[len(text.split())])]
    return [text for side in zip(*pairs, strict=True) for text in side]


def bigram_model(texts, discount=0.75):
    """Interpolated Kneser-Ney; gives nats a text."""
    counts = Counter(pair for text in texts for pair in pairwise(["", *text.split(), ""]))
    totals, kinds, contexts = Counter(), Counter(first for first, _ in counts), Counter(second for _, second in counts)
    for (first, _), count in counts.items():
        totals[first] += count

    def chance(first, second):
        lower = (contexts[second] + 0.1) / (len(counts) + 0.1 * (len(contexts) + 1))
        own = max(counts[first, second] - discount, 0) + discount * kinds[first] * lower
        return own / totals[first] if totals[first] else lower

    return lambda text: -sum(math.log(chance(*pair)) for pair in pairwise(["", *text.split(), ""]))


def main(model, training, fresh, *others):
    vae, fresh = TextVAE.from_pretrained(model), read(fresh)
    quartiles = np.array_split(np.argsort([len(text.split()) for text in fresh], kind="stable"), 4)
    for rate in (0.01, 0.05):
        flagged = np.isin(np.arange(len(fresh)), [outlier.index for outlier in vae.outliers(fresh, rate)])
        print(
            f"asked {rate:.0%}: {flagged.mean():.1%}; by length quartile",
            *(f"{flagged[rows].mean():.1%}" for rows in quartiles),
        )
    cost = bigram_model(read(training))

    def costs(texts):
        return Costs(np.array([cost(text) for text in texts]), np.zeros(len(texts)))

    scale = OutlierScale.fit(fresh, costs(fresh))  # the baseline gets the same length correction
    for other in others:
        texts = matched(fresh, map(like_yelp, read(other)))
        is_other = np.arange(len(texts)) >= len(texts) // 2
        baseline = scale.score(texts, costs(texts))
        print(
            f"{other}, {is_other.sum()} pairs: AUROC {roc_auc_score(is_other, vae.score(texts)):.3f}, "
            f"bigrams {roc_auc_score(is_other, baseline):.3f}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
