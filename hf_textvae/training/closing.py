"""The end of a run: fit the prior, judge the model on held-out texts, and write it out with its card and report."""

import json
import math
import platform
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data.holdout import loose_hashes, within_tokens
from ..data.tokens import TokenRows
from ..evaluation.assess import Material, add_verdict, measure
from ..evaluation.counting import counting_losses
from ..evaluation.findings import Effort, Findings
from ..evaluation.verdict import Losses
from ..evaluation.yardstick import ngram_figures
from ..inference import outliers
from ..inference.editing import fit_attribute
from ..inference.scoring import mean_losses, posteriors
from ..modeling.pretrained import FROM_SCRATCH
from ..publishing.card import save_with_card
from ..publishing.report import render_report
from .budget import Budget
from .calibration import calibrate
from .corpus import Corpus
from .preparation import Prepared
from .run_folder import DATA_ORIGIN, REPORT, TRAINING_HASHES, RunFolder, write_history
from .state import RunState

WRITING_SECONDS = 2.0
COUNTING_HASTE = 10  # counting this many tokens for each that could be trained on takes about a tenth of the time
MOST_COUNTED = 2_000_000  # tokens; beyond this, counting would take more memory than training did
UNHURRIED_TOKENS = 250_000  # for a run counted in steps, whose result must not depend on the clock


def close(run: Prepared, state: RunState, budget: Budget, folder: RunFolder, processes: int) -> dict[str, Any]:
    """Returns the held-out figures."""
    model, task = run.model.eval(), run.settings.task
    assert state.best is not None
    model.load_state_dict(state.best_weights, strict=False)
    run.tuning.finish()

    def allowance() -> float:
        """The tokens that training would get through in the time that is left. Each part takes a share of them."""
        if budget.seconds is None:
            return UNHURRIED_TOKENS / min(run.slowdown, 20)
        seconds = min(budget.seconds - budget.spent, budget.closing_seconds) - WRITING_SECONDS
        return state.tokens / state.training_seconds / processes * max(seconds, 1.0)

    if run.chosen.calibrate:
        calibrate(model, run.held_out.select(within_tokens(run.held_out.texts.lengths, 0.05 * allowance())))
    seen = np.unique(loose_hashes(run.corpus.train.values("text")))
    if task == "vae":
        model.config.kl_weight = state.best["kl_weight"]
        _fit_latent_tools(run, allowance())

    held_out, tokens = run.corpus.held_out, allowance()
    rows = within_tokens(run.held_out.texts.lengths, tokens * (0.15 if task == "caption" else 0.08), held_out.groups)
    material = Material.at(held_out.table, held_out.rows[rows], run.held_out.select(rows))
    effort = Effort(samples=4, reconstructions=min(len(rows) // 2 + 1, 500), drawn_texts=min(len(rows) // 4 + 10, 200))
    model.config.training_summary = _summary(run, state, budget, processes, tokens)
    findings = measure(model, run.tokenizer, material, effort, seen)
    if task != "caption" and run.train.texts.lengths.sum() <= min(COUNTING_HASTE * tokens, MOST_COUNTED):
        findings.figures |= ngram_figures(run.train.texts, run.tokenizer, material)
    judge_run(model, run.tokenizer, run.train.texts, material, findings)
    write_run(folder, model, run.processor, run.corpus, findings, state.history, seen)
    return findings.figures


def judge_run(model: Any, tokenizer: Any, train: TokenRows, material: Material, findings: Findings) -> None:
    """Add the verdict to the held-out findings, and both to the model's summary."""
    summary = model.config.training_summary
    summary["held_out_per_token"] = asdict(Losses.of(findings.figures))
    summary["unigram_per_token"], summary["bigram_per_token"] = counting_losses(
        train, material.examples.texts, len(tokenizer)
    )
    add_verdict(findings, model, tokenizer, material)
    summary["held_out"] = {name: value for name, value in findings.figures.items() if name != "kl_per_dimension"}


def _fit_latent_tools(run: Prepared, tokens: float) -> None:
    model, train = run.model, run.corpus.train
    # The slow part may be only the decoder, which this does not run.
    encoded = tokens * (1 if run.parts.encoder and run.chosen.encoder_tuning != "frozen" else run.slowdown)
    rows = within_tokens(run.train.texts.lengths, 0.6 * encoded)
    model.prior.fit(posteriors(model, run.train.select(rows)), torch.Generator().manual_seed(run.settings.seed))
    rows = within_tokens(run.held_out.texts.lengths, 0.3 * tokens)
    model.config.outlier_calibration = None
    if len(rows) >= outliers.FEWEST_TEXTS:
        outliers.calibrate(model, run.held_out.select(rows), list(run.corpus.held_out.where(rows).values("text")))
    if train.table.label_column:
        labels = np.array([label or "" for label in train.values("label")])
        # As many of each value as time allows, so that a rare one is not lost in the sample.
        values = np.unique(labels[labels != ""])
        most = max(int(0.8 * encoded / run.train.texts.lengths.mean() / len(values)), 20)
        random = np.random.default_rng(0)
        rows = np.sort(np.concatenate([random.permutation(np.flatnonzero(labels == value))[:most] for value in values]))
        texts = list(train.where(rows).values("text"))
        fit_attribute(
            model,
            run.processor,
            train.table.label_column,
            texts,
            run.train.select(rows),
            labels[rows],
            min(200, len(rows) // 500 + 10),
            max(round(200 / run.slowdown**2), 4),
        )


def _summary(run: Prepared, state: RunState, budget: Budget, processes: int, tokens: float) -> dict[str, Any]:
    """Numbers and settings for the config: no text of the data, and no path."""
    settings = run.settings
    sample = run.train.select(within_tokens(run.train.texts.lengths, 0.08 * tokens))
    assert state.best is not None
    rivals = [entry["loss"] for entry in state.history if entry["comparable"]] or [state.best["loss"]]
    device = (
        torch.cuda.get_device_name()
        if budget.device.type == "cuda"
        else f"{torch.get_num_threads()} CPU thread{'s' * (torch.get_num_threads() > 1)} ({platform.machine()})"
    )
    return {
        "task": settings.task,
        "settings": {name: value for name, value in run.options_in_effect.items() if value != math.inf},
        "seed": settings.seed,
        "steps": state.step,
        "kept_step": state.best["step"],
        "rise_above_best": state.best["loss"] / min(rivals) - 1,
        "counted_in_steps": budget.seconds is None,
        "epochs": round(state.tokens / int(run.train.texts.lengths.sum()), 2),
        "minutes": round(budget.spent / 60, 1),
        "cpu_minutes": round(budget.cpu_spent / 60, 1),
        "device": device if processes == 1 else f"{processes} x {device}",
        "training_texts": len(run.train),
        "columns": settings.reading.named_columns,
        "no_header": settings.reading.no_header,
        "encoder": _public_name(run.parts.encoder, "ENCODER") or (FROM_SCRATCH if run.parts.has_images else None),
        "decoder": _public_name(run.parts.decoder, "DECODER"),
        "init": _public_name(settings.init, "MODEL"),
        "fixed_by_init": run.fixed_by_init,
        "license": settings.license,
        "language": settings.language,
        "card_note": settings.card_note,
        "default_rate": run.default_rate,
        "training_per_token": sum(mean_losses(run.model, sample)) / float(sample.texts.lengths.mean()),
    }


def _public_name(name: str | None, placeholder: str) -> str | None:
    is_path = name and (Path(name).expanduser().exists() or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name))
    return placeholder if is_path else name


def write_run(
    folder: RunFolder,
    model: Any,
    processor: Any,
    corpus: Corpus,
    findings: Findings,
    history: list[dict[str, Any]],
    seen: np.ndarray,
) -> None:
    stage = folder.fresh_stage()
    save_with_card(model, processor, stage)
    np.save(stage / "run" / TRAINING_HASHES, seen)
    (stage / "run" / DATA_ORIGIN).write_text(json.dumps(corpus.origin))
    write_history(stage, history)
    (stage / "run" / REPORT).write_text(render_report(model, processor, findings, history), "utf-8")
    folder.publish()
