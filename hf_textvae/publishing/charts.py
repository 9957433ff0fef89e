"""The geometry of the report's charts. The template draws them, and escapes every label."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

WIDTH, HEIGHT = 440, 230
LEFT, RIGHT, TOP, BOTTOM = 46, 16, 10, 36
MAP_WIDTH, MAP_HEIGHT = 900, 480
MAX_POINTS = 2000
MAX_COLOURS = 10
LOSSES = {"training_loss_per_token": "training", "held_out_loss_per_token": "held-out"}


@dataclass
class Axis:
    low: float
    high: float
    start: float
    end: float

    def place(self, value: float) -> float:
        return round(self.start + (value - self.low) / ((self.high - self.low) or 1) * (self.end - self.start), 1)

    def ticks(self, least_step: float = 0.0) -> list[tuple[float, str]]:
        rough = max((self.high - self.low) / 6, least_step, 1e-9)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        marks = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self.place(mark * step), f"{mark * step:,.6g}") for mark in marks]


def _frame(x: Axis, y: Axis, title: str, x_label: str) -> dict[str, Any]:
    sides = {"left": LEFT, "right": WIDTH - RIGHT, "bottom": HEIGHT - BOTTOM, "width": WIDTH, "height": HEIGHT}
    return {"title": title, "x_label": x_label, "x_ticks": x.ticks(1), "y_ticks": y.ticks(), **sides}


def curves(
    history: list[dict[str, Any]], title: str, series: dict[str, str], from_zero: bool = False
) -> dict[str, Any] | None:
    """`series` maps a key of the history to its name."""
    points = {
        name: [
            (entry["step"], entry[key]) for entry in history if entry.get(key) is not None and math.isfinite(entry[key])
        ]
        for key, name in series.items()
    }
    values = [value for line in points.values() for _, value in line]
    if len(history) < 2 or not values:
        return None
    margin = 0.05 * (max(values) - min(values)) + 1e-3
    x = Axis(0, history[-1]["step"], LEFT, WIDTH - RIGHT)
    y = Axis(0 if from_zero else min(values) - margin, max(values) + margin, HEIGHT - BOTTOM, TOP)
    lines = {
        name: " ".join(f"{x.place(step)},{y.place(value)}" for step, value in line) for name, line in points.items()
    }
    return _frame(x, y, title, "step") | {"lines": lines}


def bars(values: list[float], title: str, x_label: str) -> dict[str, Any]:
    """Tallest first."""
    x = Axis(0, len(values), LEFT, WIDTH - RIGHT)
    y = Axis(0, 1.05 * max(*values, 0.1), HEIGHT - BOTTOM, TOP)
    shapes = [
        {"x": x.place(rank), "y": y.place(values[index]), "note": f"dimension {index}: {values[index]:.2f}"}
        for rank, index in enumerate(np.argsort(values)[::-1])
    ]
    return _frame(x, y, title, x_label) | {"bars": shapes, "bar_width": 0.8 * (x.end - x.start) / len(values)}


def latent_map(
    means: np.ndarray, texts: list[str], labels: list[str | None], height: int = MAP_HEIGHT
) -> dict[str, Any]:
    """Codes on two axes: those that part the labels best if there are labels, then the principal ones."""
    rows = np.sort(np.random.default_rng(0).permutation(len(means))[:MAX_POINTS])
    centred = np.pad(means[rows] - means[rows].mean(0), ((0, 0), (0, max(2 - means.shape[1], 0))))
    names = np.array([labels[row] or "" for row in rows])
    values, counts = np.unique(names[names != ""], return_counts=True)
    shown = sorted(values[np.argsort(-counts)][:MAX_COLOURS].tolist())
    axes = np.zeros((0, centred.shape[1]))
    if len(shown) > 1 and means.shape[1] > 2:
        centres = np.array([centred[names == name].mean(0) for name in shown])
        axes = np.linalg.svd(centres - centres.mean(0), full_matrices=False)[2][: min(len(shown) - 1, 2)]
    principal = np.linalg.svd(centred - centred @ axes.T @ axes, full_matrices=False)[2]
    flat = centred @ np.vstack([axes, principal])[:2].T
    x = Axis(flat[:, 0].min(), flat[:, 0].max(), 12, MAP_WIDTH - 12)
    y = Axis(flat[:, 1].min(), flat[:, 1].max(), height - 12, 12)
    points = [
        {
            "x": x.place(float(across)),
            "y": y.place(float(up)),
            "text": texts[row],
            "colour": shown.index(name) if name in shown else "other" if shown else 0,
        }
        for row, name, (across, up) in zip(rows, names, flat, strict=True)
    ]
    return {"points": points, "labels": shown, "by_label": bool(len(axes)), "width": MAP_WIDTH, "height": height}
