"""The lines of a text file, gzipped or not."""

import gzip
import re
import zlib
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from ..modeling.errors import InputError

MAX_ROW_CHARACTERS = 1_000_000

Record = tuple[int, dict[str, Any] | str]  # a line number, and the row's fields or the reason to skip it

UNDECODED = re.compile("[\ud800-\udfff]")


def read_lines(path: Path, encoding: str, limit: int = MAX_ROW_CHARACTERS) -> Iterator[str]:
    """Lines with their own line ends, whichever those are."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    advice = "Name the file's encoding, as in --encoding cp1252 or --encoding utf-16, or save it as UTF-8."
    number = 1
    try:
        with opener(path, "rt", encoding=encoding, errors="surrogateescape", newline="") as file:
            for number in count(1):
                if not (line := file.readline(limit + 1)):
                    return
                if (not line.isascii() and UNDECODED.search(line)) or (number == 1 and "\0" in line[:2]):
                    raise UnicodeError
                if len(line) > limit:
                    raise InputError(f"{path}, line {number}: longer than the limit of {limit:,} characters. Split it.")
                yield line.lstrip("\ufeff")  # files joined end to end have marks in the middle too
    except UnicodeError as error:
        name = encoding.removesuffix("-sig").upper()
        raise InputError(f"{path}, line {number}: these bytes are not {name} text. {advice}") from error
    except LookupError as error:
        raise InputError(f"There is no encoding called {encoding!r}. {advice}") from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from error
