"""Groups of texts with one subject: Ward's tree on a sample, cut where the groups part best, and then k-means."""

import math
import warnings
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import regex
import torch
from torch import Tensor

from ...data.holdout import sample_rows
from ...data.words import UNSPACED
from .searching import nearest

MIN_CLUSTERED_TEXTS = 10
MAX_CLUSTERS = 2000
TREE_TEXTS = 6000  # the tree compares every pair
REFINED_TEXTS = 100_000
TEXTS_A_CLUSTER = 8  # on average, at the least, if the number is ours to choose
MAX_CHOSEN_CLUSTERS = 500
NEARLY_BEST = 0.97  # of the best silhouette; the fewest clusters that reach it are the easiest to read
EXAMPLES = 5
NAMING_TEXTS = 200  # of each cluster
NAME_TERMS = 3

_NAME_WORD = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[[\w\p{{M}}]--[{UNSPACED}]]+(?:['’]\p{{Latin}}+)?", regex.V1)
_SPACE_IN_UNSPACED = regex.compile(rf" (?=[{UNSPACED}])")


@dataclass(frozen=True)
class Clusters:
    """Numbered from 0, the largest first."""

    assignments: np.ndarray  # a cluster for each text
    names: list[str]  # the words that set each apart
    examples: list[list[str]]  # the texts nearest its centre

    @property
    def sizes(self) -> list[int]:
        return np.bincount(self.assignments, minlength=len(self.names)).tolist()


def cluster(texts: list[str], vectors: Tensor, copies: np.ndarray, count: int | None) -> Clusters:
    """Of different `texts` and their unit vectors. `copies` has the place among them of each text that was given."""
    centres = torch.from_numpy(_centres(vectors, count))
    centres = torch.nn.functional.normalize(centres, dim=1)
    cosines, owners = (part[:, 0].numpy() for part in nearest(vectors, [centres], 1))
    sizes = np.bincount(owners[copies])
    largest_first = np.argsort(-sizes, kind="stable")
    owners = np.argsort(largest_first)[owners]
    members = np.split(np.lexsort([-cosines, owners]), np.bincount(owners).cumsum()[:-1])  # the most typical first
    names = _names([[texts[row] for row in rows[:: math.ceil(len(rows) / NAMING_TEXTS)]] for rows in members])
    return Clusters(owners[copies], names, [[texts[row] for row in rows[:EXAMPLES]] for rows in members])


def _centres(vectors: Tensor, count: int | None) -> np.ndarray:
    from scipy.cluster.hierarchy import fcluster, linkage  # slow to import
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    sample = vectors[sample_rows(len(vectors), TREE_TEXTS)]
    tree = linkage(torch.pdist(sample).numpy(), "ward")
    if count is None:
        most = min(len(sample) // TEXTS_A_CLUSTER, MAX_CHOSEN_CLUSTERS)
        counts = np.unique(np.geomspace(2, max(most, 3), 60).round().astype(int))
        scores = np.array([silhouette(sample, fcluster(tree, count, "maxclust") - 1) for count in counts])
        count = int(counts[np.argmax(scores >= scores.max() - (1 - NEARLY_BEST) * abs(scores.max()))])
    owners = fcluster(tree, count, "maxclust") - 1
    starts = np.stack([sample.numpy()[owners == owner].mean(0) for owner in np.unique(owners)])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # of texts with one vector
        refined = KMeans(len(starts), init=starts, max_iter=20, random_state=0)
        return refined.fit(vectors[sample_rows(len(vectors), REFINED_TEXTS)].numpy()).cluster_centers_


def silhouette(vectors: Tensor, clusters: np.ndarray) -> float:
    """By cosine. A mean cosine with a cluster is a product with its sum, so no pairs are compared."""
    owners = torch.from_numpy(clusters).long()[:, None]
    sizes = owners[:, 0].bincount()
    if len(sizes) < 2:
        return 0.0
    sums = vectors @ torch.zeros(len(sizes), vectors.shape[1]).index_add_(0, owners[:, 0], vectors).T
    within = 1 - (sums.gather(1, owners) - 1) / (sizes[owners] - 1).clamp(min=1)
    between = 1 - (sums / sizes).scatter(1, owners, -torch.inf).amax(1, keepdim=True)
    return float(((between - within) / torch.maximum(within, between).clamp(min=1e-6) * (sizes[owners] > 1)).mean())


def _terms(text: str) -> dict[tuple[str, ...], None]:
    """Its words and pairs of words, each once."""
    words = _NAME_WORD.findall(text.lower()[:2000])
    return dict.fromkeys([*zip(words), *pairwise(words)])


def _names(clusters: list[list[str]]) -> list[str]:
    """By the terms that are common in a cluster and rare in the others. No two names are the same."""
    counts = [Counter(term for text in texts for term in _terms(text)) for texts in clusters]
    overall: dict[tuple[str, ...], float] = {}
    for own, texts in zip(counts, clusters, strict=True):
        for term, count in own.items():
            overall[term] = overall.get(term, 0) + count / len(texts) / len(clusters)
    names: list[str] = []
    for own, texts in zip(counts, clusters, strict=True):
        shares = {term: count / len(texts) for term, count in own.items()}
        lifts = {term: max(math.log(share / overall[term]), 0) for term, share in shares.items()}
        # A pair counts as its commoner word does, which keeps out "from my" and lets in "credit score".
        merits = {term: len(term) * share * min(lifts[word,] for word in term) ** 2 for term, share in shares.items()}
        chosen: list[tuple[str, ...]] = []
        for term in sorted(merits, key=lambda term: (-merits[term], -len(term))):
            if len(chosen) == NAME_TERMS or (chosen and merits[term] < merits[chosen[0]] / 4):
                break
            if not any(set(term) & set(other) for other in chosen):
                chosen.append(term)
        name = ", ".join(_SPACE_IN_UNSPACED.sub("", " ".join(term)) for term in chosen) or texts[0][:40]
        names.append(f"{name} ({len(names)})" if name in names else name)
    return names
