"""The lines of a text file, gzipped or not."""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO, Any

from hf_textvae_runtime.errors import InputError
from hf_textvae_runtime.inputs import MAX_TEXT_CHARACTERS as MAX_TEXT_CHARACTERS
from hf_textvae_runtime.inputs import UNDECODED as UNDECODED

MAX_ROW_CHARACTERS = 1_000_000

HEAD_CHARACTERS = 65_536
MAX_BLANK_LINES = 2_000_000  # in a row; a spreadsheet has about half as many rows

Record = tuple[int, dict[str, Any] | str]  # a line number, and the row's fields or the reason to skip it
BLANK_ROW = "blank"  # its owner would count it as a row
EMPTY_ROW = "empty"  # written as "", so it is a row even at the end of the file
BLANK_LINE = "blank lines"  # only space between rows


_ENCODING_ADVICE = "Name the file's encoding, as in `encoding='cp1252'` or `encoding='utf-16'`, or save it as UTF-8."


def read_lines(path: Path, encoding: str, limit: int = MAX_ROW_CHARACTERS, newline: str = "") -> Iterator[str]:
    """Lines with their own line ends, whichever those are unless `newline` says."""
    with _opened(path, encoding, newline) as file:
        yield from checked_lines(file, str(path), limit)


def read_head(path: Path, encoding: str) -> str:
    """Enough to tell a layout by. It is empty if the file cannot be read, which reading it will explain."""
    try:
        with _opened(path, encoding, "") as file:
            return file.read(HEAD_CHARACTERS).lstrip("\ufeff")
    except InputError, UnicodeError:
        return ""


@contextmanager
def _opened(path: Path, encoding: str, newline: str) -> Iterator[IO[str]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding, errors="surrogateescape", newline=newline) as file:
            yield file
    except LookupError as error:
        raise InputError(f"There is no encoding called {encoding!r}. {_ENCODING_ADVICE}") from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from error


def checked_lines(file: IO[str], name: str, limit: int = MAX_ROW_CHARACTERS) -> Iterator[str]:
    """Of a file that was opened with `errors="surrogateescape"`."""
    number, last_filled = 1, 0
    try:
        for number in count(1):
            if not (line := file.readline(limit + 1)):
                return
            if (not line.isascii() and UNDECODED.search(line)) or (number == 1 and "\0" in line[:2]):
                raise UnicodeError
            if len(line) > limit:
                raise InputError(f"{name}, line {number}: longer than the limit of {limit:,} characters. Split it.")
            if not line.isspace():
                last_filled = number
            elif number - last_filled > MAX_BLANK_LINES:
                raise InputError(
                    f"{name}, line {last_filled + 1}: empty from here for more than the limit of "
                    f"{MAX_BLANK_LINES:,} lines. Remove the blank lines."
                )
            yield line.lstrip("\ufeff")  # files joined end to end have marks in the middle too
    except UnicodeError as error:
        encoding = getattr(file, "encoding", None) or "utf-8"
        problem = f"these bytes are not {encoding.removesuffix('-sig').upper()} text"
        raise InputError(f"{name}, line {number}: {problem}. {_ENCODING_ADVICE}") from error


def text_records(lines: Iterable[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        yield number, {"text": line.rstrip("\r\n")} if line.strip() else BLANK_ROW
