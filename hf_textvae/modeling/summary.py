"""What a run records of itself in `config.training_summary`: numbers and settings, but no text and no path."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from .configuration import VersionedConfig


@dataclass(kw_only=True)
class RunFacts:
    """These stay true whatever becomes of the weights."""

    task: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # the options in effect
    columns: dict[str, str] = field(default_factory=dict)  # those that were named
    no_header: bool = False
    redact: bool = False
    split_sentences: bool | None = None
    main_job: str | None = None  # if one was asked for
    encoder: str | None = None  # these three are Hub ids, or placeholders for folders
    decoder: str | None = None
    init: str | None = None
    license: str | None = None
    language: str | None = None


@dataclass(kw_only=True)
class TrainingSummary(RunFacts):
    command: str | None = None  # if it was not `train`
    kind: str | None = None  # of an autoencoder
    seed: int | None = None
    steps: int | None = None
    kept_step: int | None = None
    rise_above_best: float | None = None  # of the kept step's held-out loss, as a share
    counted_in_steps: bool | None = None
    epochs: float | None = None
    minutes: float | None = None
    cpu_minutes: float | None = None
    device: str | None = None
    training_texts: int | None = None
    fixed_by_init: list[str] | None = None
    card_note: str | None = None
    default_rate: float | None = None
    # In nats a token: the model on its training and held-out texts, and counting on the held-out ones.
    training_per_token: float | None = None
    held_out_per_token: dict[str, Any] | None = None
    unigram_per_token: float | None = None
    bigram_per_token: float | None = None
    held_out: dict[str, Any] | None = None  # the figures, as `evaluate` gives them

    @classmethod
    def of(cls, config: VersionedConfig) -> Self:
        """Empty for a model that no run has made."""
        saved = config.training_summary or {}
        return cls(**{item.name: saved[item.name] for item in fields(cls) if saved.get(item.name) is not None})

    def store(self, config: VersionedConfig) -> None:
        known = {name: value for name, value in asdict(self).items() if value is not None}
        config.training_summary = asdict(self.facts()) | known

    def facts(self) -> RunFacts:
        return RunFacts(**{item.name: getattr(self, item.name) for item in fields(RunFacts)})
