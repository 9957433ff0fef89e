"""The end of a run: fit the prior, judge the model on held-out texts, and write it out with its card and report."""

import json
import math
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data.holdout import within_tokens
from ..data.tokens import TokenRows
from ..evaluation.assess import Material, add_verdict, measure, were_trained_on
from ..evaluation.counting import counting_losses
from ..evaluation.findings import Effort, Findings
from ..evaluation.verdict import Losses
from ..evaluation.yardstick import ngram_figures
from ..inference import outliers
from ..inference.attributes import balanced_rows
from ..inference.devices import describe_device
from ..inference.editing import fit_attribute
from ..inference.scoring import mean_losses, posteriors
from ..inference.training_texts import TrainingHashes
from ..modeling.pretrained import FROM_SCRATCH
from ..publishing.report import render_report
from ..publishing.saving import write_model
from .budget import Budget
from .calibration import calibrate
from .conduct import TrainingResult
from .corpus import Corpus
from .finishing import FinishingSteps
from .preparation import Prepared
from .run_folder import DATA_ORIGIN, REPORT, RunFolder, write_run_files
from .state import RunState

WRITING_SECONDS = 2.0
COUNTING_HASTE = 10  # counting this many tokens for each that could be trained on takes about a tenth of the time
MOST_COUNTED = 2_000_000  # tokens; beyond this, counting would take more memory than training did
UNHURRIED_TOKENS = 250_000  # for a run counted in steps, whose result must not depend on the clock


def close(
    run: Prepared, state: RunState, budget: Budget, folder: RunFolder, processes: int, identity: dict[str, Any]
) -> TrainingResult:
    model, task, steps = run.model.eval(), run.settings.task, FinishingSteps()
    best = state.best or state.history[-1]
    model.load_state_dict(state.best_weights, strict=False)
    run.tuning.finish()
    model.forget_fitted_parts()  # those of a model that was continued
    if task == "vae":
        model.config.kl_weight = best["kl_weight"]

    def begin_record() -> None:
        model.config.provenance = asdict(run.provenance)
        model.config.training_summary = _summary(run, state, budget, processes)

    def allowance() -> float:
        """The tokens that training would get through in the time that is left. Each part takes a share of them."""
        if budget.seconds is None:
            return UNHURRIED_TOKENS / min(run.slowdown, 20)
        seconds = min(budget.seconds - budget.spent, budget.closing_seconds) - WRITING_SECONDS
        return state.tokens / state.training_seconds / processes * max(seconds, 1.0)

    if not folder.written():  # an earlier model stays until this one is finished; the checkpoint has the weights
        begin_record()
        with folder.publishing(keep_checkpoint=True) as stage:
            write_model(model, run.processor, run.trained_on, stage)
    begin_record()
    if run.chosen.calibrate:
        with steps.attempt("calibrating the decoder"):
            calibrate(model, run.held_out.select(within_tokens(run.held_out.texts.lengths, 0.05 * allowance())))
    if task == "vae":
        _fit_latent_tools(run, allowance(), steps)
    findings = None
    with steps.attempt("evaluating it"):
        model.config.training_summary = _summary(run, state, budget, processes)
        findings = _evaluate(run, allowance(), steps)
    return write_run(folder, model, run.processor, run.corpus, run.trained_on, findings, state.history, steps, identity)


def _evaluate(run: Prepared, tokens: float, steps: FinishingSteps) -> Findings:
    model, held_out, is_captioner = run.model, run.corpus.held_out, run.settings.task == "caption"
    rows = within_tokens(run.held_out.texts.lengths, tokens * (0.15 if is_captioner else 0.08), held_out.groups)
    material = Material.at(held_out.table, held_out.rows[rows], run.held_out.select(rows))
    if run.corpus.held_out_seen:
        material.trained_on = int(were_trained_on(held_out.table, held_out.rows[rows], run.trained_on).sum())
        material.trained_on_left_out = False
    effort = Effort(samples=4, reconstructions=min(len(rows) // 2 + 1, 500), drawn_texts=min(len(rows) // 4 + 10, 200))
    sample = run.train.select(within_tokens(run.train.texts.lengths, 0.08 * tokens))
    training_loss = sum(mean_losses(model, sample)) / float(sample.texts.lengths.mean())
    findings = measure(model, run.tokenizer, material, effort, run.trained_on)
    if not is_captioner and run.train.texts.lengths.sum() <= min(COUNTING_HASTE * tokens, MOST_COUNTED):
        with steps.attempt("counting an n-gram model to compare it with"):
            findings.figures |= ngram_figures(run.train.texts, run.tokenizer, material)
    judge_run(model, run.tokenizer, run.train.texts, material, findings, training_per_token=training_loss)
    return findings


def judge_run(
    model: Any, tokenizer: Any, train: TokenRows, material: Material, findings: Findings, **more: float
) -> None:
    """Add the verdict to the held-out findings, and both to the model's summary, with `more`."""
    unigram, bigram = counting_losses(train, material.examples.texts, len(tokenizer))
    summary = model.config.training_summary | more | {"unigram_per_token": unigram, "bigram_per_token": bigram}
    summary["held_out_per_token"] = asdict(Losses.of(findings.figures))
    add_verdict(findings, summary, tokenizer, material)
    summary["held_out"] = {name: value for name, value in findings.figures.items() if name != "kl_per_dimension"}
    model.config.training_summary = summary


def _fit_latent_tools(run: Prepared, tokens: float, steps: FinishingSteps) -> None:
    model = run.model
    # The slow part may be only the decoder, which this does not run.
    encoded = tokens * (1 if run.parts.encoder and run.chosen.encoder_tuning != "frozen" else run.slowdown)
    with steps.attempt("fitting the prior"):
        rows = within_tokens(run.train.texts.lengths, 0.6 * encoded)
        model.prior.fit(posteriors(model, run.train.select(rows)), torch.Generator().manual_seed(run.settings.seed))
    with steps.attempt("setting the scale for outliers"):
        rows = within_tokens(run.held_out.texts.lengths, 0.3 * tokens)
        if len(rows) >= outliers.FEWEST_TEXTS:
            outliers.calibrate(model, run.held_out.select(rows), list(run.corpus.held_out.where(rows).values("text")))
    if name := run.corpus.train.table.label_column:
        with steps.attempt(f"fitting the attribute {name!r}"):
            _fit_attribute(run, name, int(0.8 * encoded / run.train.texts.lengths.mean()))


def _fit_attribute(run: Prepared, name: str, most_texts: int) -> None:
    parts = run.corpus.labelled_parts()
    labels = np.array([label for part in parts for label in part.labels()])
    rows = balanced_rows(labels, most_texts)
    texts, means, start = list[str](), [], 0
    for part, examples in zip(parts, (run.train, run.held_out), strict=False):
        own = rows[(rows >= start) & (rows < start + len(examples))] - start
        texts += part.where(own).values("text")
        means.append(posteriors(run.model, examples.select(own)).mean)
        start += len(examples)
    held_out, most_edits = min(200, len(rows) // 500 + 10), max(round(200 / run.slowdown**2), 4)
    fit_attribute(run.model, run.processor, name, texts, torch.cat(means), labels[rows], held_out, most_edits)


def _summary(run: Prepared, state: RunState, budget: Budget, processes: int) -> dict[str, Any]:
    """Numbers and settings for the config: no text of the data, and no path."""
    settings, device = run.settings, describe_device(budget.device)
    best = state.best or state.history[-1]
    rivals = [entry["loss"] for entry in state.history if entry["comparable"]] or [best["loss"]]
    return {
        "task": settings.task,
        "settings": {name: value for name, value in run.options_in_effect.items() if value != math.inf},
        "seed": settings.seed,
        "steps": state.step,
        "kept_step": best["step"],
        "rise_above_best": best["loss"] / min(rivals) - 1,
        "counted_in_steps": budget.seconds is None,
        "epochs": round(state.tokens / int(run.train.texts.lengths.sum()), 2),
        "minutes": round(budget.spent / 60, 1),
        "cpu_minutes": round(budget.cpu_spent / 60, 1),
        "device": device if processes == 1 else f"{processes} x {device}",
        "training_texts": len(run.train),
        "columns": settings.reading.named_columns,
        "no_header": settings.reading.no_header,
        "redact": settings.reading.redact,
        "encoder": _public_name(run.parts.encoder, "ENCODER") or (FROM_SCRATCH if run.parts.has_images else None),
        "decoder": _public_name(run.parts.decoder, "DECODER"),
        "init": _public_name(settings.init, "MODEL"),
        "fixed_by_init": run.fixed_by_init,
        "license": settings.license,
        "language": settings.language,
        "card_note": settings.card_note,
        "default_rate": run.default_rate,
    }


def _public_name(name: str | None, placeholder: str) -> str | None:
    is_path = name and (Path(name).expanduser().exists() or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name))
    return placeholder if is_path else name


def write_run(
    folder: RunFolder,
    model: Any,
    processor: Any,
    corpus: Corpus,
    trained_on: TrainingHashes,
    findings: Findings | None,
    history: list[dict[str, Any]],
    steps: FinishingSteps,
    identity: dict[str, Any],
) -> TrainingResult:
    report = None
    if findings is not None:
        with steps.attempt("drawing its report"):
            report = render_report(model, processor, findings, history)
    with folder.publishing(keep_checkpoint=bool(steps.failed)) as stage:
        write_model(model, processor, trained_on, stage)
        (stage / "run" / DATA_ORIGIN).write_text(json.dumps(corpus.origin))
        write_run_files(stage, identity, history, report)
    return TrainingResult(folder.root, folder.run / REPORT, findings.figures if findings else {}, steps.failed)
