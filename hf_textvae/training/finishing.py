"""The steps that follow training. None is worth the weights, so one that fails is reported and the rest go on."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class FinishingSteps:
    def __init__(self, can_resume: bool = True) -> None:
        self._advice = " To try it again, repeat the command with --resume." * can_resume
        self.failed: tuple[str, ...] = ()

    @contextmanager
    def attempt(self, step: str) -> Iterator[None]:
        """`step` is such as "fitting the prior"."""
        try:
            yield
        except Exception as error:
            self.failed += (step,)
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
            warnings.warn(
                f"The model is saved, but {step} failed ({cause}).{self._advice}",
                stacklevel=3,
            )
