"""Fitting the scale of a captioner's confidence."""

import numpy as np
import torch
from scipy import stats
from scipy.optimize import minimize
from scipy.special import log_expit
from torch import Tensor

from ..data.dataset import Sources
from ..inference.captioning import source_batches
from ..inference.confidence import ConfidenceScale, Reading, UsualSources
from ..modeling.source_conditioned import SourceConditionedModel

MAX_AXES = 96
SOURCES_AN_AXIS = 4
SHRINKAGE = 0.05  # of the mean variance, added to each
FALSE_ALARMS = 0.0005  # were the distances normal; their real tail is heavier
SLOPE_PRIOR = (1.0, 0.15)  # its centre and its weight; this decides only where held-out sources are very few


@torch.no_grad()
def pooled_sources(model: SourceConditionedModel, sources: Sources) -> Tensor:
    found = [(rows, model.encode_and_pool(inputs)[1]) for rows, inputs in source_batches(model, sources, 1)]
    return torch.cat([pooled for _, pooled in found])[np.concatenate([rows for rows, _ in found]).argsort()]


def usual_sources(pooled: Tensor) -> UsualSources:
    _, spreads, axes = torch.linalg.svd(pooled - pooled.mean(0), full_matrices=False)
    channels, variances = pooled.shape[1], spreads.square() / len(pooled)
    count = min(MAX_AXES, len(pooled) // SOURCES_AN_AXIS, channels // 2)
    kept = torch.cat([variances[:count], variances[count:].sum(0, keepdim=True) / (channels - count)])
    return UsualSources(pooled.mean(0), axes[:count].T, kept + SHRINKAGE * variances.sum() / channels + 1e-12)


def fit_scale(usual: UsualSources, reading: Reading, overlaps: np.ndarray) -> ConfidenceScale:
    """`reading` is of held-out sources with the model's own texts, and `overlaps` are those texts' ROUGE-L."""
    centre, weight = SLOPE_PRIOR

    def loss(line: np.ndarray) -> float:
        logits = line[0] * reading.fluency + line[1]
        fit = overlaps @ log_expit(logits) + (1 - overlaps) @ log_expit(-logits)
        return float(weight * (line[0] - centre) ** 2 - fit)

    slope, intercept = minimize(loss, np.array([centre, 0.0]), bounds=[(0, None), (-10, 10)]).x.tolist()
    distances = usual.distances(reading.pooled)
    deviations = stats.t.isf(FALSE_ALARMS, len(distances) - 1)  # more of them, the fewer the sources
    limit = max(distances.mean() + deviations * distances.std(ddof=1), np.quantile(distances, 0.99))
    return ConfidenceScale(slope, intercept, float(limit), len(overlaps))
