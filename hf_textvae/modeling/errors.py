"""The package's errors."""

from hf_textvae_runtime.errors import BadItem as BadItem
from hf_textvae_runtime.errors import InputError as InputError


class PushError(OSError):
    """The Hub refused, failed or could not be reached."""


def refuse_arguments(model: object, unknown: dict[str, object]) -> None:
    """For `forward`. None and False ask for nothing, and wrappers pass them freely."""
    if names := [name for name, value in unknown.items() if value is not None and value is not False]:
        raise InputError(f"{type(model).__name__} takes no argument {', '.join(f'`{name}`' for name in names)}.")
