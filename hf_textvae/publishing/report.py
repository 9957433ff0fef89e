"""The report: one HTML file that needs no network."""

from typing import Any

from jinja2 import Environment, PackageLoader

from ..evaluation.findings import Findings
from ..inference.loading import TASK_NAMES
from . import charts
from .exhibits import SHOWN, caption_exhibits, vae_exhibits
from .figures import figure_rows


def render(template: str, **parts: Any) -> str:
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return templates.get_template(template).render(**parts)


def render_report(model: Any, processor: Any, findings: Findings, history: list[dict[str, Any]]) -> str:
    figures = findings.figures
    drawn = [
        charts.curves(history, "Loss, nats a token", charts.LOSSES),
        charts.curves(history, "Held-out KL, nats a text", {"kl": "KL"}, from_zero=True),
    ]
    parts: dict[str, Any] = {"samples": findings.samples[: SHOWN + 2]}
    if figures["task"] == "vae":
        assert findings.means is not None
        drawn.append(charts.bars(figures["kl_per_dimension"], "KL per dimension, nats", "dimensions, most used first"))
        parts |= vae_exhibits(model, processor, findings)
        parts["map"] = charts.latent_map(findings.means, findings.texts, findings.labels)
    elif figures["task"] == "caption":
        parts |= caption_exhibits(model, processor, findings)
    return render(
        "report.html",
        kind=TASK_NAMES[figures["task"]],
        figures=figures,
        rows=figure_rows(figures),
        charts=[chart for chart in drawn if chart],
        **parts,
    )
