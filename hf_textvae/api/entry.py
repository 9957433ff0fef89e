"""The functions that start from a path: `train`, `load` and `evaluate`."""

import os
from typing import TYPE_CHECKING, Any

from hf_textvae_options import TrainingArguments

from ..inference.loading import load_model
from ..modeling.base import NativeModel
from ..progress import quietly
from .autoencoder import Autoencoder
from .base import LanguageModel, TrainedModel
from .captioner import Captioner
from .vae import TextVAE

if TYPE_CHECKING:
    from ..training.train import TrainingResult

WRAPPERS: dict[str, Any] = {kind.task: kind for kind in (TextVAE, Captioner, LanguageModel, Autoencoder)}


def train(
    data: Any,
    out: str | os.PathLike[str],
    *,
    validation: Any = None,
    config: str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    started: float | None = None,
    **options: Any,
) -> "TrainingResult":  # noqa: UP037 (`inspect.signature` would look the name up)
    """Train a model, and return its folder, its report and its held-out figures.

    Args:
        data: A list, a pandas frame, a `Dataset`, a path or a Hub id.
        out: The folder for the model.
        validation: Held-out data. By default it is the validation split, or a part of `data`.
        config: A recipe in YAML, which `options` override.
        resume: Continue the run in `out`, or start it.
        overwrite: Replace the run in `out` once the new one is done.
        quiet: Show no progress.
        started: A reading of `time.monotonic()` from which the budget counts.
        options: Those of `textvae train`, such as `minutes`, `rate` and `task`.

    Example:
        >>> result = train("reviews.txt", "runs/new", minutes=5)
    """
    from ..training.arguments import given_options  # these are slow to import, and not needed to use a model
    from ..training.train import run, task_named

    given = given_options(options, config)
    task = task_named(given.get("task", TrainingArguments.task), given)
    with quietly(quiet):
        return run(task, given, data, out, validation=validation, resume=resume, overwrite=overwrite, started=started)


def load(name: str | os.PathLike[str], device: Any = None, **hub: Any) -> Any:
    """A `TextVAE`, `Captioner`, `LanguageModel` or `Autoencoder`, whichever is saved there.

    Args:
        name: A folder or a Hub id.
        device: By default CUDA if present, and otherwise the CPU.
        hub: `revision`, `token` and the like.

    Example:
        >>> load("runs/reviews").task
        'vae'
    """
    model, processor = load_model(name, NativeModel, device, **hub)
    return WRAPPERS[model.task](model, processor)


def evaluate(
    model: str | os.PathLike[str] | TrainedModel | Autoencoder, data: Any, *, device: Any = None, **options: Any
) -> dict[str, Any]:
    """Figures and a verdict.

    Args:
        model: A loaded one, a folder or a Hub id.
        data, options: As for `TrainedModel.evaluate`.
        device: For a model that is given by name.

    Example:
        >>> figures = evaluate("runs/reviews", "more-reviews.txt")
    """
    return (load(model, device) if isinstance(model, str | os.PathLike) else model).evaluate(data, **options)
