"""The errors for a mistake that the user can put right."""


class InputError(ValueError):
    """Bad data, settings or arguments. The message names the cause and the way out."""


class BadItem(InputError):
    """One input of several is at fault. A caller that knows where they came from can say so in place of `position`."""

    def __init__(self, position: int, problem: str) -> None:
        super().__init__(f"The input at position {position} {problem}")
        self.position, self.problem = position, problem
