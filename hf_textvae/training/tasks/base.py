"""What sets one kind of run apart from another. `train.run` does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

from hf_textvae_options import TRAINING_OPTIONS, Option, TrainingArguments

from ...evaluation.jobs.grading import Example
from ..budget import Budget
from ..checkpoint import TrainerState
from ..objective import Objective

FinishingStep = tuple[str, Callable[[], None]]  # what it does, as in "fitting the prior", and the doing of it


class Task(ABC):
    """Its methods are called in the order in which they stand."""

    options: ClassVar[dict[str, Option]] = TRAINING_OPTIONS
    features: ClassVar[tuple[str, ...]] = ()  # which of those options `need`
    reads_sources = False  # beside its texts
    variants: ClassVar[tuple[Any, ...]] = ()  # subclasses with an `in_place_of(task)`, which may give None

    def __init__(self, args: TrainingArguments, budget: Budget) -> None:
        self.args, self.budget = args, budget
        self.figures: dict[str, Any] = {}  # on held-out data
        self.attributes: dict[str, dict[str, Any]] = {}  # the report on each that was fitted
        self.examples: list[Example] = []  # typical outputs
        self.report: str | None = None  # HTML

    @abstractmethod
    def read_data(self, data: Any, validation: Any, run_format: int) -> str:
        """Returns a digest of the data, by which a resumed run knows it."""

    def specialised(self) -> Task:
        """The task that takes the run on from here, where the data or the model to start from calls for its own."""
        return next(filter(None, (variant.in_place_of(self) for variant in self.variants)), self)

    @abstractmethod
    def prepare(self, resumed: dict[str, Any] | None) -> None:
        """Make the model, the same in every process. `resumed` are the hyperparameters of an interrupted run."""

    def finishing_steps(self) -> Iterable[FinishingStep]:
        """One that fails is reported, and the rest go on."""
        return ()

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Into an empty folder; before the finishing steps, and again after them."""


class GradientTask(Task, Objective):
    """One whose model the `Trainer` trains, between `prepare` and the finishing steps."""

    start_digest = ""  # of the models that it builds on, which a checkpoint lacks

    def describe(self) -> str:
        """What follows "Training" in the announcement."""
        return f"{self.model.num_parameters() / 1e6:.1f}M weights"

    def options_in_effect(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self.hparams).items() if name in self.options}

    def end_training(self, state: TrainerState) -> None:
        """The model has its best weights."""
