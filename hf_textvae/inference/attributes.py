"""A named attribute: where its values lie in the latent space, and a probe that recognises them."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch

from ..data.tokens import Examples
from ..modeling.errors import InputError
from .scoring import batches

FEWEST_PER_VALUE = 5
MOST_VALUES = 100


@torch.no_grad()
def read(model: Any, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """The encoder's summary of each text, which is wider than the latent and so easier to probe, and the latent."""
    summaries = torch.empty(len(examples), model.config.encoder.hidden_size)
    for rows, batch in batches(model, examples, "Encoding"):
        summaries[rows] = model.summarise(batch.input_ids).float().cpu()
    means = model.to_posterior(summaries.to(model.no_code)).chunk(2, -1)[0]
    return summaries.numpy(), means.float().cpu().numpy()


@dataclass
class Attribute:
    name: str
    values: list[str]
    centres: list[list[float]]  # [values, latent]
    weights: list[list[float]]  # [values, encoder width + 1]; the last is the bias
    report: dict[str, Any]

    @classmethod
    def fit(cls, name: str, summaries: np.ndarray, means: np.ndarray, labels: np.ndarray) -> "Attribute":
        from sklearn.linear_model import LogisticRegression

        values, classes = np.unique(labels, return_inverse=True)
        middle, scale = summaries.mean(0), summaries.std(0) + 1e-6
        probe = LogisticRegression(C=0.3, class_weight="balanced", max_iter=1000, tol=1e-3).fit(
            (summaries - middle) / scale, classes
        )
        weights = np.column_stack([probe.coef_ / scale, probe.intercept_ - probe.coef_ @ (middle / scale)])
        weights = np.vstack([-weights, weights]) / 2 if len(values) == 2 else weights
        centres = [means[classes == index].mean(0).tolist() for index in range(len(values))]
        return cls(name, values.tolist(), centres, weights.tolist(), {})

    @classmethod
    def of(cls, model: Any, name: str | None) -> "Attribute":
        """By name; a model with one attribute needs none."""
        known = model.config.attributes or {}
        if not known:
            raise InputError(
                "This model has no attributes. Fit one with `textvae fit-attribute`, or train with --label-column."
            )
        name = next(iter(known)) if name is None and len(known) == 1 else name
        if name not in known:
            problem = "Name the attribute" if name is None else f"There is no attribute {name!r}"
            raise InputError(f"{problem}. This model has: {', '.join(map(repr, known))}.")
        return cls(**known[name])

    def store(self, model: Any) -> None:
        model.config.attributes = (model.config.attributes or {}) | {self.name: asdict(self)}

    def index(self, value: Any) -> int:
        if str(value) not in self.values:
            raise InputError(
                f"The attribute {self.name!r} has no value {value!r}. It has: {', '.join(map(repr, self.values))}."
            )
        return self.values.index(str(value))

    def probabilities(self, summaries: np.ndarray) -> np.ndarray:
        """[texts, values]."""
        weights = np.array(self.weights)
        return torch.from_numpy(summaries @ weights[:, :-1].T + weights[:, -1]).softmax(1).numpy()


def check_labels(name: str, labels: np.ndarray) -> None:
    values, counts = np.unique(labels, return_counts=True)
    if not 2 <= len(values) <= MOST_VALUES:
        raise InputError(
            f"The attribute {name!r} has {len(values)} different values; it needs from 2 to {MOST_VALUES}. "
            "Use a column of classes."
        )
    if counts.min() < FEWEST_PER_VALUE:
        raise InputError(
            f"The value {str(values[counts.argmin()])!r} of {name!r} has {counts.min()} texts, "
            f"and each needs {FEWEST_PER_VALUE}. "
            "Add more, or merge or remove rare values."
        )
