"""An autoencoder beside PCA, as one HTML file."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from ..data.holdout import sample_rows
from ..data.readers.arrays import Arrays
from ..evaluation.arrays import apply, reconstructions, with_noise
from ..modeling.autoencoder import ArrayAutoencoder
from . import charts
from .figures import array_rows
from .report import render

SHOWN_PICTURES = 20


def render_array_report(
    model: ArrayAutoencoder, arrays: Arrays, figures: dict[str, Any], history: list[dict[str, Any]]
) -> str:
    rows = sample_rows(len(arrays), charts.MAX_POINTS)
    shown = arrays.select(rows)
    labels: list[str | None] = [None] * len(rows) if shown.labels is None else list(map(str, shown.labels.tolist()))
    names = [f"row {row}" for row in rows]
    maps = {
        title: charts.latent_map(apply(model, encode, shown.values), names, labels, height=720)
        for title, encode in (("Autoencoder", model.encode), ("PCA", model.pca_encode))
    }
    curve = charts.curves(history, "Loss a row", charts.LOSSES)
    return render(
        "autoencoder.html",
        figures=figures,
        rows=array_rows(figures),
        maps=maps,
        strips=_strips(model, shown.values[sample_rows(len(rows), SHOWN_PICTURES)]),
        charts=[curve] if curve else [],
    )


def _strips(model: ArrayAutoencoder, values: np.ndarray) -> dict[str, str]:
    """Pictures side by side as PNG, if the rows are pictures: [height, width], with a last axis of 1 or 3 or none."""
    if values.ndim < 3 or values.shape[3:] not in ((), (1,), (3,)):
        return {}
    stages = {"Original": values}
    if model.config.input_noise:
        stages["With noise"] = with_noise(model, values)
    stages |= zip(("Autoencoder", "PCA"), reconstructions(model, [*stages.values()][-1]).values(), strict=True)
    low, high = (0.0, 1.0) if model.config.bounded else (values.min(), values.max())
    strips = {}
    for title, pictures in stages.items():
        strip = ((np.concatenate(list(pictures), axis=1) - low) / ((high - low) or 1)).clip(0, 1)
        pixels, buffer = (255 * strip).round().astype(np.uint8), io.BytesIO()
        Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels).save(buffer, "PNG")
        strips[title] = base64.b64encode(buffer.getvalue()).decode()
    return strips
