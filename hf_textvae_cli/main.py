"""Runs a command. A user's mistake becomes one message and exit status 2."""

import argparse
import atexit
import difflib
import gc
import importlib
import io
import os
import re
import signal
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any, NoReturn

from hf_textvae_options import READING_OPTIONS

from .parser import as_flags, build_parser

ARRAY_COMMANDS = ("embed", "decode", "reconstruct", "evaluate", "report")


def main(arguments: list[str] | None = None, ends_process: bool = False) -> int:
    started = time.monotonic()
    parser = build_parser()
    args, rest = parser.parse_known_args(arguments)
    if args.command == "word-analogy":  # argparse gives up on optional positionals at the first flag
        args.words += [word for word in rest if not word.startswith("-")]
        rest = [word for word in rest if word.startswith("-")]
    if args.command is None:
        parser.print_help()
        return 2 if rest else 0
    if rest:
        close = difflib.get_close_matches(rest[0], args.parser._option_string_actions, 1, cutoff=0.8)
        args.parser.error(f"unknown arguments: {' '.join(rest)}" + "".join(f". Did you mean {name}" for name in close))
    args.started = started
    args.options = {name: value for name in getattr(args, "table", ()) if (value := getattr(args, name)) is not None}
    args.reading = {name: value for name, value in args.options.items() if name in READING_OPTIONS}
    try:
        return _dispatch(args, ends_process)
    except KeyboardInterrupt as stop:
        print(as_flags(str(stop), args.parser) or "Stopped.", file=sys.stderr)
        return 128 + int(getattr(stop, "signal_number", 2))
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


def run() -> NoReturn:
    # By default torch's threads spin while they wait for each other, and if another program has one of the cores,
    # training all but stops. This must be set before torch is imported.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    if isinstance(sys.stdout, io.TextIOWrapper):  # UTF-8 in any locale, and a CSV's line ends not doubled on Windows
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    for name in ("SIGTERM", "SIGHUP"):  # their default would skip every clean-up; nohup has asked to ignore the second
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), _interrupt)
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # before any library's handler, so it runs after them all
    statuses.append(main(ends_process=True))
    sys.exit(statuses[0])


def _leave(statuses: list[int]) -> None:
    """Or the interpreter spends most of a second collecting torch's objects on the way out."""
    if statuses:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(statuses[0])


def _interrupt(number: int, _: Any) -> NoReturn:
    stop = KeyboardInterrupt()
    stop.signal_number = number  # type: ignore[attr-defined]
    raise stop


def _torch_commands(args: argparse.Namespace) -> ModuleType:
    from transformers.utils import logging

    from hf_textvae import InputError
    from hf_textvae.inference.loading import holds_autoencoder

    logging.disable_progress_bar()
    if not (hasattr(args, "model") and holds_autoencoder(args.model)):
        return importlib.import_module(f".{args.module}", __package__)
    if args.command not in ARRAY_COMMANDS:
        raise InputError(f"{args.model} is an autoencoder, whose commands are {', '.join(ARRAY_COMMANDS)}.")
    return importlib.import_module(".arrays", __package__)


def _exported_commands(args: argparse.Namespace) -> ModuleType:
    from .opening import check_exported_command

    check_exported_command(args)
    return importlib.import_module(f".{args.module}", __package__)


@contextmanager
def _importing() -> Iterator[None]:
    gc.disable()  # importing makes millions of objects and no garbage
    try:
        yield
    finally:
        gc.enable()


def _dispatch(args: argparse.Namespace, ends_process: bool) -> int:
    with _importing():
        from .grades import poor_job_note
        from .opening import runs_exported, skip_registration

        is_exported = runs_exported(args)
        if is_exported and ends_process:
            skip_registration()
        try:
            from hf_textvae.progress import printable, quietly, rewording
        except ModuleNotFoundError as error:  # an installation for exported models, and perhaps a mistyped folder
            hint = "" if is_exported else " Only an exported model runs without it; if you meant one, check its path."
            print(f"textvae: This needs {error.name}, which is not installed.{hint}", file=sys.stderr)
            return 2
        from hf_textvae_runtime import InputError

    def complain(message: Any, *_: Any, prefix: str = "Warning") -> None:
        lines = as_flags(f"{prefix}: {message}", args.parser).split("\n")
        print("\n".join(map(printable, lines)), file=sys.stderr)

    try:
        with quietly(args.quiet), rewording(partial(as_flags, parser=args.parser)), warnings.catch_warnings():
            warnings.showwarning = complain  # type: ignore[assignment]
            with _importing():
                commands = (_exported_commands if is_exported else _torch_commands)(args)
            status = int(getattr(commands, args.command.replace("-", "_"))(args) or 0)
            if not args.quiet and (note := poor_job_note(args)):
                complain(note, prefix="Note")
            return status
    except BrokenPipeError:
        raise
    except (InputError, OSError) as error:
        complain(error, prefix="textvae")
        return 2
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and not re.search("out of memory|can't allocate memory", str(error)):
            raise
        complain(
            "There is not enough memory. Ask for less, or for a smaller model or --batch-tokens.", prefix="textvae"
        )
        return 2
