"""Messages and progress on standard error: a bar on a terminal, an occasional plain line elsewhere."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import TracebackType
from typing import Any, Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

SECONDS_BEFORE_SHOWING = 1.0  # quick work stays silent
SECONDS_BETWEEN_LINES = 10.0
SECONDS_BETWEEN_FRAMES = 0.25

_quiet = ContextVar("quiet", default=False)
_reword: ContextVar[Callable[[str], str]] = ContextVar("reword", default=str)
_bar_is_open = ContextVar("bar_is_open", default=False)


@contextmanager
def quietly(quiet: bool = True) -> Iterator[None]:
    token = _quiet.set(quiet or _quiet.get())
    try:
        yield
    finally:
        _quiet.reset(token)


@contextmanager
def rewording(reword: Callable[[str], str]) -> Iterator[None]:
    """The command line turns the keywords in each message into its flags."""
    token = _reword.set(reword)
    try:
        yield
    finally:
        _reword.reset(token)


def printable(text: str) -> str:
    """One line that cannot steer a terminal: control characters are spelt out."""
    return text.translate(_CONTROLS)


def json_text(value: Any, indent: int | None = None) -> str:
    """JSON that keeps every script readable, and cannot steer a terminal either."""
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    return text if text.isascii() else text.translate(_JSON_ESCAPES)


# Controls, the line and paragraph separators, and the two marks that make letters run backwards.
_HIGH_CONTROLS = (*range(127, 160), 0x2028, 0x2029, 0x202D, 0x202E)
_CONTROLS = {code: repr(chr(code))[1:-1] for code in (*range(32), *_HIGH_CONTROLS)}
_JSON_ESCAPES = {code: f"\\u{code:04x}" for code in _HIGH_CONTROLS}


def say(message: str) -> None:
    if not _quiet.get():
        print("\n".join(map(printable, _reword.get()(message).split("\n"))), file=sys.stderr, flush=True)


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(max(seconds, 0)), 60)
    return f"{minutes}:{rest:02d}"


class Progress:
    """Shows how far a job is and how long it has left. Inside another bar it shows nothing."""

    def __init__(self, description: str, total: float) -> None:
        self.description, self.total, self.done = description, total, 0.0
        self._started = self._shown = time.monotonic()
        self._silent = _quiet.get() or _bar_is_open.get()
        self._live: Live | None = None

    def __enter__(self) -> Self:
        self._was_open = _bar_is_open.get()
        _bar_is_open.set(True)
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        _bar_is_open.set(self._was_open)
        if self._live is not None:
            self._live.stop()

    def advance(self, amount: float) -> None:
        self.done += amount
        left = (time.monotonic() - self._started) * (self.total - self.done) / max(self.done, 1e-9)
        self.show(self.done / max(self.total, 1e-9), left)

    def show(self, share: float, seconds_left: float, figures: str = "", notes: tuple[str, ...] = ()) -> None:
        now = time.monotonic()
        if self._silent or now - self._started < SECONDS_BEFORE_SHOWING:
            return
        status = f"{min(share, 1):4.0%}  {clock(seconds_left)} left  {figures}".rstrip()
        if not sys.stderr.isatty():
            if now - self._shown >= SECONDS_BETWEEN_LINES:
                self._shown = now
                say("\n    ".join([f"{self.description} {status}", *map(printable, notes)]))
        elif now - self._shown >= SECONDS_BETWEEN_FRAMES:
            self._shown = now
            self._draw(share, status, notes)

    def _draw(self, share: float, status: str, notes: tuple[str, ...]) -> None:
        if self._live is None:
            self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
            self._live.start()
        bar = Table.grid(padding=(0, 1))
        bar.add_row(Text(self.description), ProgressBar(1, share, width=20), Text(status))
        lines = (Text(f"  {printable(note)}", "dim", no_wrap=True, overflow="ellipsis") for note in notes)
        self._live.update(Group(bar, *lines), refresh=True)
