"""Labels spread from a few texts to many, over the graph of their nearest neighbours (Zhou et al. 2004)."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .searching import nearest

UNLABELLED = -1
NEIGHBOURS = 10
PASSED_ON = 0.9  # of what a text has, in each round
ROUNDS = 30
CENTRE_WEIGHT = 10.0  # nats for each unit of cosine with a class's centre
STRAY_QUANTILE = 0.02


class NeighbourGraph:
    def __init__(self, vectors: Tensor) -> None:
        self.vectors, count = vectors, len(vectors)
        cosines, places = (part[:, 1:].numpy() for part in nearest(vectors, [vectors], NEIGHBOURS + 1))
        starts = np.arange(count + 1) * places.shape[1]
        from scipy import sparse  # slow to import

        links = sparse.csr_array((cosines.clip(min=0).ravel() ** 3, places.ravel(), starts), (count, count))
        links = links + links.T
        scale = sparse.diags_array(links.sum(1).clip(min=1e-6) ** -0.5)
        self.links = scale @ links @ scale

    def spread(self, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From each text's class or `UNLABELLED`: its likeliest class, and that one's lead, from 0 to 1.

        A text that is further from its class than nearly all labelled ones are from theirs stays unlabelled.
        """
        rows = np.flatnonzero(given != UNLABELLED)
        seeds = np.zeros((len(given), given.max() + 1), np.float32)
        seeds[rows, given[rows]] = 1
        flow = seeds
        for _ in range(ROUNDS):
            flow = PASSED_ON * (self.links @ flow) + seeds
        mass = torch.from_numpy(flow / flow.sum(0)).float()  # or a class in a dense region would take its neighbours

        # The graph can leak from one class into the next. The classes' centres hold it back.
        labelled = torch.from_numpy(seeds).T @ self.vectors
        reached = F.one_hot(mass.argmax(1), len(labelled)).float() * (mass.amax(1, keepdim=True) > 0)
        centres = F.normalize(F.normalize(labelled) + F.normalize(reached.T @ self.vectors))
        chances = (0.5 * mass.clamp(min=1e-12).log() + CENTRE_WEIGHT * self.vectors @ centres.T).softmax(1)
        best, classes = chances.topk(2)

        own = self.vectors[rows.tolist()]
        others = F.normalize(labelled[given[rows].tolist()] - own)  # of its class, without the text itself
        least = (others * own).sum(1).quantile(STRAY_QUANTILE)
        is_stray = (F.normalize(labelled)[classes[:, 0]] * self.vectors).sum(1) < least
        found, leads = classes[:, 0].masked_fill(is_stray, UNLABELLED).numpy(), (best[:, 0] - best[:, 1]).numpy()
        found[rows], leads[rows] = given[rows], 1
        return found, leads
