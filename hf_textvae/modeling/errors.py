"""The error for a mistake that the user can put right."""


class InputError(ValueError):
    """Bad data, settings or arguments. The message names the cause and the way out."""


class BadItem(InputError):
    """One input of several is at fault. A caller that knows where they came from can say so in place of `position`."""

    def __init__(self, position: int, problem: str) -> None:
        super().__init__(f"The input at position {position} {problem}")
        self.position, self.problem = position, problem


class PushError(OSError):
    """The Hub refused, failed or could not be reached."""


def refuse_arguments(model: object, unknown: dict[str, object]) -> None:
    """For `forward`. None and False ask for nothing, and wrappers pass them freely."""
    if names := [name for name, value in unknown.items() if value is not None and value is not False]:
        raise InputError(f"{type(model).__name__} takes no argument {', '.join(f'`{name}`' for name in names)}.")
