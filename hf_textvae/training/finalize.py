"""The end of a run. No finishing step is worth the weights, so those are saved first and each step can fail alone."""

import json
import warnings
from typing import Any

from .checkpoint import Evaluation
from .run_folder import FINGERPRINT, HISTORY, REPORT, RunFolder
from .tasks.base import Task


def finalize(task: Task, folder: RunFolder, fingerprint: dict[str, Any], history: list[Evaluation]) -> tuple[str, ...]:
    """Returns the steps that failed. The checkpoint is then kept, so that resuming tries them again."""

    def publish(keep_checkpoint: bool) -> None:
        with folder.publishing(keep_checkpoint) as stage:
            task.save(stage)
            (stage / "run" / FINGERPRINT).write_text(json.dumps(fingerprint, indent=1))
            (stage / "run" / HISTORY).write_text("".join(json.dumps(entry.record()) + "\n" for entry in history))
            if task.report is not None:
                (stage / "run" / REPORT).write_text(task.report, "utf-8")

    can_resume = folder.checkpoint.exists()
    if can_resume and not folder.written():  # an earlier model stays until this one is finished
        publish(keep_checkpoint=True)
    failed = []
    for description, step in task.finishing_steps():
        try:
            step()
        except Exception as error:
            failed.append(description)
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
            advice = " To try it again, repeat the run with `resume=True`." * can_resume
            warnings.warn(f"The model is saved, but {description} failed ({cause}).{advice}", stacklevel=2)
    publish(keep_checkpoint=bool(failed))
    return tuple(failed)
