"""A named attribute: a small network that reads its value from a latent, and whose slope says which way to move."""

import base64
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional as F

from ...data.labels import without_decimals
from ...data.personal import count_personal_data
from ...modeling.errors import InputError
from ...modeling.provenance import Provenance
from ...modeling.vae import TextVAEModel

MIN_PER_VALUE = 5
MAX_VALUES = 1000
CONFIDENCE = 0.85  # that a text has a value
STRIDE = 0.055  # of a move, in lengths of a latent
PROBE_WIDTH = 128
PROBE_STEPS = 1500
PROBE_NOISE = 0.5  # of the latents' spread; it smooths the slope


def _empty_probe(latent_size: int, width: int, values: int) -> nn.Sequential:
    """Its weights are not drawn, which would take the global random state."""
    # Not linear: "was" to "is" and "loved" to "loves" need not be the same direction.
    first, last = nn.Linear(latent_size, width, device="meta"), nn.Linear(width, values, device="meta")
    return nn.Sequential(first, nn.GELU(), last).to_empty(device="cpu")


@dataclass
class Attribute:
    name: str
    values: list[str]
    probe: nn.Sequential
    radius: float  # the usual length of a latent, which is the unit of a move
    report: dict[str, Any] = field(default_factory=dict)
    file: str | None = None  # with the rest of its `EditingKit`

    @classmethod
    @torch.enable_grad()
    def fit(
        cls, name: str, means: Tensor, labels: np.ndarray, generator: torch.Generator, steps: int = PROBE_STEPS
    ) -> Attribute:
        """Every value is drawn equally often, however rare it is."""
        values, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        probe, targets = _empty_probe(means.shape[1], PROBE_WIDTH, len(values)), torch.from_numpy(classes)
        for layer in (module for module in probe if isinstance(module, nn.Linear)):
            for weight in layer.parameters():
                nn.init.uniform_(weight, -(layer.in_features**-0.5), layer.in_features**-0.5, generator)
        optimizer = torch.optim.AdamW(probe.parameters(), weight_decay=0.05, fused=True)
        noise = PROBE_NOISE * means.std(0)
        draws = torch.multinomial(torch.from_numpy(1 / counts)[targets], steps * 256, True, generator=generator)
        for step, rows in enumerate(draws.chunk(steps)):
            optimizer.param_groups[0]["lr"] = 0.015 * (1 - step / steps)
            noisy = means[rows] + noise * torch.randn(len(rows), len(noise), generator=generator)
            F.cross_entropy(probe(noisy), targets[rows]).backward()
            optimizer.step()
            optimizer.zero_grad()
        return cls(name, values.tolist(), probe.requires_grad_(False), means.norm(dim=1).mean().item())

    @classmethod
    def of(cls, model: TextVAEModel, name: str | None) -> Attribute:
        """By name; a model with one attribute needs none."""
        model.drop_stale_results()
        known = model.config.attributes or {}
        if not known:
            why = ", since its weights have changed" * Provenance.of(model.config).weights_changed
            raise InputError(
                f"This model has no attributes{why}. "
                "Fit one with `textvae fit-attribute`, or train with `label_column`."
            )
        name = next(iter(known)) if name is None and len(known) == 1 else name
        if name not in known:
            problem = "Name the attribute" if name is None else f"There is no attribute {name!r}"
            raise InputError(f"{problem}. This model has: {', '.join(map(repr, known))}.")
        try:
            saved = known[name]
            weights = safetensors.torch.load(base64.b64decode(saved["probe"]))
            probe = _empty_probe(model.config.latent_size, len(weights["0.bias"]), len(saved["values"]))
            probe.load_state_dict(weights)
            probe.requires_grad_(False)
            return cls(str(name), saved["values"], probe, saved["radius"], saved["report"], saved.get("file"))
        except (LookupError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
            raise InputError(f"The attribute {name!r} is damaged in the model's config.json. Fit it again.") from error

    def store(self, model: TextVAEModel) -> None:
        """In the config, so that it goes wherever the model is saved or pushed."""
        weights = base64.b64encode(safetensors.torch.save(self.probe.state_dict())).decode()
        saved = {"values": self.values, "probe": weights, "radius": self.radius, "report": self.report}
        saved |= {"file": self.file} if self.file else {}
        with Provenance.editing(model.config) as provenance:  # its values are in the config for all to read
            provenance.add_data(count_personal_data(self.values))
        model.config.attributes = (model.config.attributes or {}) | {self.name: saved}

    def index(self, value: Any) -> int:
        for spelling in (str(value), without_decimals(str(value))):
            if spelling in self.values:
                return self.values.index(spelling)
        raise InputError(
            f"The attribute {self.name!r} has no value {value!r}. It has: {', '.join(map(repr, self.values))}."
        )

    def probabilities(self, latents: Tensor) -> np.ndarray:
        """[texts, values]."""
        return np.asarray(self.probe(latents).softmax(1))

    @torch.enable_grad()
    def uphill(self, latents: Tensor, wanted: Tensor) -> Tensor:
        """For each latent, the unit vector along which the odds of its `wanted` value rise fastest."""
        latents = latents.clone().requires_grad_()
        logits, own = self.probe(latents), F.one_hot(wanted, len(self.values)).bool()
        odds = logits[own] - logits.masked_fill(own, -torch.inf).logsumexp(1)
        return F.normalize(torch.autograd.grad(odds.sum(), latents)[0], dim=1)


def check_labels(name: str, labels: Iterable[str | None], texts: str = "texts", fewest: int = MIN_PER_VALUE) -> None:
    """`texts` says which ones were counted."""
    counts = Counter(str(label) for label in labels if label)
    if not 2 <= len(counts) <= MAX_VALUES:
        raise InputError(
            f"The attribute {name!r} has {len(counts):,} different values; it needs from 2 to {MAX_VALUES:,}. "
            "Use a column of classes."
        )
    rarest, count = counts.most_common()[-1]
    if count < fewest:
        raise InputError(
            f"The value {rarest!r} of {name!r} has {count} {texts}, and each needs {fewest}. "
            "Add more, or merge or remove rare values."
        )


def balanced_rows(labels: np.ndarray, count: int, min_each: int = 20) -> np.ndarray:
    """About `count` of the labelled rows, rising. Each value gets as many, so that a rare one is not lost."""
    values, random = np.unique(labels[labels != ""]), np.random.default_rng(0)
    each = max(count // max(len(values), 1), min_each) if count < (labels != "").sum() else len(labels)
    chosen = [random.permutation(np.flatnonzero(labels == value))[:each] for value in values]
    return np.sort(np.concatenate([np.zeros(0, int), *chosen]))
