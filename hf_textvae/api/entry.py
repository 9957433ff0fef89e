"""The functions that start from a path: `train`, `load` and `evaluate`."""

import os
from typing import TYPE_CHECKING, Any

from ..inference.loading import load_model, task_of
from ..progress import quietly
from .autoencoder import Autoencoder
from .base import LanguageModel, TrainedModel
from .captioner import Captioner
from .vae import TextVAE

if TYPE_CHECKING:
    from ..training.conduct import TrainingResult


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
) -> "TrainingResult":
    """Train a model into the folder `out`.

    `data` is a list, a pandas frame, a `Dataset`, a path or a Hub id. `options` are those of `textvae train`, such as
    `minutes`, `task` and `device`; they override the recipe `config`. The budget counts from `started`, a reading of
    `time.monotonic()`, or else from now.
    """
    from ..training.run import run_training  # slow to import, and not needed to use a model
    from ..training.run_folder import RunFolder
    from ..training.settings import Settings

    with quietly(quiet):
        return run_training(
            data, validation, RunFolder(out), Settings.from_options(options, config), resume, overwrite, started
        )


def load(name: str | os.PathLike[str], device: Any = None, **hub: Any) -> Any:
    """A `TextVAE`, `Captioner`, `LanguageModel` or `Autoencoder`, whichever is saved there."""
    model, processor = load_model(name, None, device, **hub)
    return {kind.task: kind for kind in (TextVAE, Captioner, LanguageModel, Autoencoder)}[task_of(model)](
        model, processor
    )


def evaluate(
    model: str | os.PathLike[str] | TrainedModel | Autoencoder, data: Any, *, device: Any = None, **options: Any
) -> dict[str, Any]:
    """Figures and a verdict; see `TrainedModel.evaluate`. `device` is for a model that is given by name."""
    return (load(model, device) if isinstance(model, str | os.PathLike) else model).evaluate(data, **options)
