"""Changing an attribute. Edits are slow, so this grades the trial that was made when it was fitted."""

from typing import Any

import numpy as np

from .grading import Grade, Job, Scale
from .trial import Trial

SUCCESS = Scale(poor=0.5, good=0.9)


def edit(trial: Trial) -> Job:
    """Of several attributes, the one that does worst."""
    return min(
        map(edit_job, trial.model.config.attributes.values()),
        key=lambda job: np.inf if job.score is None else job.score,
    )


def edit_job(attribute: dict[str, Any]) -> Job:
    """From an attribute as the config holds it."""
    report = attribute.get("report") or {}
    if "judge_accuracy" not in report:
        return Job("Not measured: no outside judge has seen its edits. Fitting the attribute again tries them.")
    count, success = report["edited_texts"], report["edit_success"]
    succeeded = np.arange(count) < round(success * count)
    unedited = (1 - report["judge_accuracy"]) / (len(attribute["values"]) - 1)
    kept = f", and keeps {report['wording_kept']:.0%} of the wording" * bool(success)
    summary = f"Changes the label in {succeeded.sum()} of {count} tries{kept}."
    job = Job(summary, "% changed", 100 * success, "no edit", 100 * unedited, count=count)
    if report["is_learnt"] is False:
        job.summary, job.grade = "Cannot tell the labels apart, so it cannot change them.", Grade.POOR
        return job
    return job.graded(lambda rows: SUCCESS(succeeded[rows].mean()))
