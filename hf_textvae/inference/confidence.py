"""How far to trust what a captioner wrote, by a scale that was fitted to its held-out data."""

from dataclasses import asdict, dataclass, fields
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ..data.dataset import Examples
from ..modeling.attachments import attachment_name
from ..modeling.errors import InputError
from ..modeling.source_conditioned import SourceConditionedModel
from .scoring import batches


class Reading(NamedTuple):
    """What the model makes of sources and their texts."""

    fluency: np.ndarray  # [texts]: the mean log-probability of a token
    pooled: (
        Tensor  # [texts, channels]: the mean of the source's features. By CLIP's summary, a black picture is ordinary.
    )


@torch.no_grad()
def read_pairs(model: SourceConditionedModel, examples: Examples) -> Reading:
    losses, order, pooled = np.zeros(len(examples)), [], []
    for rows, batch in batches(model, examples, "Scoring"):
        source, own = model.encode_and_pool(batch.source)
        hidden = model.hidden_states(batch.input_ids, conditioning=model.condition(encoder_outputs=source))
        losses[rows] = model.token_losses(hidden, batch.targets).sum(1).cpu().numpy()
        order.append(rows)
        pooled.append(own[:, 0])
    return Reading(-losses / examples.texts.lengths, torch.cat(pooled)[np.concatenate(order).argsort()])


@dataclass
class UsualSources:
    """The training sources as one Gaussian, with too few axes for any one of them to be read from it."""

    mean: Tensor
    axes: Tensor  # [channels, axes]
    variances: Tensor  # [axes + 1]; the last is that of every other direction

    def distances(self, pooled: Tensor) -> np.ndarray:
        """The logarithm of the squared Mahalanobis distance."""
        centred = pooled - self.mean
        along = centred @ self.axes
        rest = (centred - along @ self.axes.T).square().sum(1, keepdim=True)
        return (torch.cat([along.square(), rest], 1) / self.variances).sum(1).clamp(min=1e-9).log().numpy()


@dataclass
class ConfidenceScale:
    """A confidence is the ROUGE-L, from 0 to 1, that such a text had against people's own on held-out data."""

    slope: float  # of its log-odds, by fluency
    intercept: float
    max_distance: float  # beyond it a source is unfamiliar
    sources: int  # that it was fitted to
    file: str = ""  # of its `UsualSources`

    def expected_overlap(self, fluency: np.ndarray) -> np.ndarray:
        return torch.from_numpy(self.slope * fluency + self.intercept).sigmoid().numpy()

    def store(self, model: SourceConditionedModel, usual: UsualSources) -> None:
        tensors = {name: tensor.contiguous() for name, tensor in vars(usual).items()}
        self.file = attachment_name("sources", tensors)
        model.config.confidence = asdict(self)
        model.attach(self.file, tensors)

    @classmethod
    def of(cls, model: SourceConditionedModel) -> tuple[Self, UsualSources]:
        model.drop_stale_results()
        try:
            scale = cls(**model.config.confidence)
            return scale, UsualSources(*(model.attached[scale.file][part.name] for part in fields(UsualSources)))
        except (TypeError, KeyError) as error:
            raise InputError(
                "This model has no scale for confidence, or has lost its file. Train it on for a minute with `init`."
            ) from error


def confidences(model: SourceConditionedModel, reading: Reading) -> tuple[np.ndarray, np.ndarray]:
    """And which sources are unfamiliar. Held-out data says nothing of those, so their confidence is 0."""
    scale, usual = ConfidenceScale.of(model)
    unfamiliar = usual.distances(reading.pooled) > scale.max_distance
    return np.where(unfamiliar, 0.0, scale.expected_overlap(reading.fluency)), unfamiliar
