"""Runs a command. A user's mistake becomes one message and exit status 2."""

import argparse
import gc
import importlib
import os
import sys
import time
import warnings
from typing import Any, NoReturn

from .parser import build_parser

READING = ("text_column", "source_column", "label_column", "no_header", "encoding", "skip_bad")


def main(arguments: list[str] | None = None) -> int:
    started = time.monotonic()
    parser = build_parser()
    args, rest = parser.parse_known_args(arguments)
    if args.command is None:
        parser.print_help()
        return 2 if rest else 0
    if rest and args.command != "train":
        args.parser.error(f"unknown arguments: {' '.join(rest)}")
    args.started, args.more = started, _as_options(rest, args.parser)
    args.reading = {name: value for name in READING if (value := getattr(args, name, None)) is not None}
    try:
        return _dispatch(args)
    except KeyboardInterrupt as stop:
        print(str(stop) or "Stopped.", file=sys.stderr)
        return 128 + int(getattr(stop, "signal_number", 2))
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


def run() -> NoReturn:
    # By default torch's threads spin while they wait for each other, and if another program has one of the cores,
    # training all but stops. This must be set before torch is imported.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    status = main()
    gc.freeze()  # or the interpreter spends most of a second collecting torch's objects on the way out
    sys.exit(status)


def _dispatch(args: argparse.Namespace) -> int:
    gc.disable()  # importing makes millions of objects and no garbage
    try:
        commands = importlib.import_module(f".{args.module}", __package__)
        from transformers.utils import logging

        from hf_textvae import InputError
        from hf_textvae.progress import printable, quietly
    finally:
        gc.enable()

    def complain(message: Any, *_: Any, prefix: str = "Warning") -> None:
        print("\n".join(map(printable, f"{prefix}: {message}".split("\n"))), file=sys.stderr)

    logging.disable_progress_bar()
    try:
        with quietly(args.quiet), warnings.catch_warnings():
            warnings.showwarning = complain  # type: ignore[assignment]
            return int(getattr(commands, args.command.replace("-", "_"))(args) or 0)
    except BrokenPipeError:
        raise
    except (InputError, OSError) as error:
        complain(error, prefix="textvae")
        return 2


def _as_options(words: list[str], parser: argparse.ArgumentParser) -> dict[str, str]:
    """Recipe options given as flags. The library checks their names and values."""
    options, remaining = {}, iter(words)
    for word in remaining:
        if not word.startswith("--"):
            parser.error(f"unexpected argument {word!r}")
        name, equals, value = word[2:].partition("=")
        options[name.replace("-", "_")] = value if equals else next(remaining, "")
    return options
