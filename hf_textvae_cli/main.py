"""Runs a command. A user's mistake becomes one message and exit status 2."""

import argparse
import gc
import importlib
import io
import os
import re
import signal
import sys
import time
import warnings
from typing import Any, NoReturn

from .parser import build_parser

RECIPE = "recipe_"
ARRAY_COMMANDS = ("embed", "decode", "reconstruct", "evaluate", "report")
READING = ("text_column", "source_column", "label_column", "no_header", "encoding", "skip_bad", "redact")


def main(arguments: list[str] | None = None) -> int:
    started = time.monotonic()
    parser = build_parser()
    words = sys.argv[1:] if arguments is None else arguments
    args, rest = parser.parse_known_args(words)
    if rest and args.command == "train":
        # Recipe options are the library's to check. Declaring them keeps their values from being taken for DATA.
        for flag in {word.partition("=")[0] for word in rest if word.startswith("--")} - {"--"}:
            args.parser.add_argument(
                flag, dest=RECIPE + flag[2:].replace("-", "_"), nargs="?", const="", help=argparse.SUPPRESS
            )
        args, rest = parser.parse_known_args(words)
    if args.command == "word-analogy":  # argparse gives up on optional positionals at the first flag
        args.words += [word for word in rest if not word.startswith("-")]
        rest = [word for word in rest if word.startswith("-")]
    if args.command is None:
        parser.print_help()
        return 2 if rest else 0
    if rest:
        args.parser.error(f"unknown arguments: {' '.join(rest)}")
    args.started = started
    args.more = {name.removeprefix(RECIPE): value for name, value in vars(args).items() if name.startswith(RECIPE)}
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
    if isinstance(sys.stdout, io.TextIOWrapper):  # UTF-8 in any locale, and a CSV's line ends not doubled on Windows
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    for name in ("SIGTERM", "SIGHUP"):  # their default would skip every clean-up; nohup has asked to ignore the second
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), _interrupt)
    status = main()
    gc.freeze()  # or the interpreter spends most of a second collecting torch's objects on the way out
    sys.exit(status)


def _interrupt(number: int, _: Any) -> NoReturn:
    stop = KeyboardInterrupt()
    stop.signal_number = number  # type: ignore[attr-defined]
    raise stop


def _dispatch(args: argparse.Namespace) -> int:
    gc.disable()  # importing makes millions of objects and no garbage
    try:
        commands = importlib.import_module(f".{args.module}", __package__)
        from transformers.utils import logging

        from hf_textvae import InputError
        from hf_textvae.inference.loading import holds_autoencoder
        from hf_textvae.progress import printable, quietly
    finally:
        gc.enable()

    def complain(message: Any, *_: Any, prefix: str = "Warning") -> None:
        print("\n".join(map(printable, f"{prefix}: {message}".split("\n"))), file=sys.stderr)

    logging.disable_progress_bar()
    try:
        with quietly(args.quiet), warnings.catch_warnings():
            warnings.showwarning = complain  # type: ignore[assignment]
            if hasattr(args, "model") and holds_autoencoder(args.model):
                if args.command not in ARRAY_COMMANDS:
                    raise InputError(f"{args.model} is an autoencoder, whose commands are {', '.join(ARRAY_COMMANDS)}.")
                commands = importlib.import_module(".arrays", __package__)
            return int(getattr(commands, args.command.replace("-", "_"))(args) or 0)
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
