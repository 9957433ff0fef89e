"""The report: one HTML file that needs no network."""

import math
from typing import Any

import torch
from jinja2 import Environment, PackageLoader

from ..evaluation.output import EvalOutput
from ..modeling.processing import Processor
from ..modeling.text_model import TextModel
from . import charts
from .examples import SHOWN, caption_examples, latent_examples
from .figures import figure_rows, job_rows


def render(template: str, **parts: Any) -> str:
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return templates.get_template(template).render(**parts)


def render_report(
    model: TextModel,
    processor: Processor,
    output: EvalOutput,
    history: list[dict[str, Any]],
    deadline: float = math.inf,
) -> str:
    """Past the `deadline`, it leaves out the examples that are slow to make."""
    figures = output.figures
    drawn = [
        charts.curves(history, "Loss, nats a token", charts.LOSSES),
        charts.curves(history, "Held-out KL, nats a text", {"kl": "KL"}, from_zero=True),
    ]
    parts: dict[str, Any] = {"samples": output.samples[: SHOWN + 2]}
    if output.means is not None:
        drawn.append(charts.bars(figures["kl_per_dimension"], "KL per dimension, nats", "dimensions, most used first"))
        parts |= latent_examples(model, processor, output, deadline)
        # The wording's numbers vary as much as the meaning's, and would hide it.
        points = (
            model.bottleneck.unit(torch.from_numpy(output.means)).numpy() if model.config.meaning_size else output.means
        )
        parts["map"] = charts.latent_map(points, output.texts, output.labels)
    if output.captions:
        parts |= caption_examples(model, processor, output)
    return render(
        "report.html",
        kind=model.description,
        figures=figures,
        rows=figure_rows(figures),
        jobs=job_rows(figures),
        typical=[] if model.config.reads_images else output.examples,
        charts=[chart for chart in drawn if chart],
        **parts,
    )
