"""What the table says of one option."""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

if TYPE_CHECKING:
    from .training import Hyperparameters

AUTO: Any = MISSING  # as a default: it follows from the data and the budget


class Setup(NamedTuple):
    """What decides whether an option has any effect on a run."""

    hparams: Hyperparameters
    features: tuple[str, ...]  # of the task
    pretrained_encoder: bool
    pretrained_decoder: bool
    has_images: bool
    has_meaning: bool = False  # from a frozen sentence encoder, which does not count as `pretrained_encoder`

    @property
    def has_native_text_encoder(self) -> bool:
        return "encoder" in self.features and not (self.pretrained_encoder or self.has_images)

    @property
    def tuning(self) -> set[str]:
        """How its pretrained parts are tuned."""
        parts = [self.hparams.encoder_tuning] * self.pretrained_encoder
        return {*parts, *[self.hparams.decoder_tuning] * self.pretrained_decoder}


@dataclass(frozen=True)
class Option:
    help: str
    type: type = str
    default: Any = None
    group: str = "options"
    owner: Any = None  # the dataclass that has it as a field
    choices: tuple[str, ...] = ()
    check: Callable[[Any], Any] | None = None  # gives the value to use, or raises a ValueError that says what is wanted
    needs: str | None = None  # the feature that a task must have
    unused: dict[str, Callable[[Setup], bool]] = field(default_factory=dict)  # when it has no effect, by reason
    config: tuple[str, ...] = ()  # the fields of a model's config that it sets
    is_fixed_by_weights: bool = False  # so a model that is continued keeps its own

    def parse(self, value: Any) -> Any:
        """By way of text, so that 2.5 is no whole number and True is no number."""
        text = str(value)
        if self.choices and text not in self.choices:
            raise ValueError(f"one of {', '.join(self.choices)}")
        try:
            parsed = {"true": True, "false": False}[text.lower()] if self.type is bool else self.type(text)
        except KeyError, ValueError:
            raise ValueError({int: "a whole number", float: "a number", bool: "true or false"}[self.type]) from None
        return self.check(parsed) if self.check else parsed


def option(default: Any, help: str, **rules: Any) -> Any:
    """A field of a dataclass that is a row of the table."""
    return field(default=default, metadata={"option": Option(help, default=default, **rules)})


def options_of(*classes: Any) -> dict[str, Option]:
    return {
        item.name: replace(item.metadata["option"], type=(get_args(item.type) or [item.type])[0], owner=owner)
        for owner in classes
        for item in fields(owner)
        if item.metadata
    }


def between(low: float, high: float, above: bool = False) -> Callable[[Any], Any]:
    """Sizes stop far beyond what a laptop can train, and short of what would hang it."""

    def check(value: Any) -> Any:
        if not low <= value <= high or (above and value == low):
            raise ValueError(f"a number {f'above {low} and up' if above else f'from {low}'} to {high:,}")
        return value

    return check


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
