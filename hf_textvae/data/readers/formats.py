"""Which reader takes a file."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError

from .delimited import read_delimited
from .json_files import read_json, read_jsonl
from .lines import Record
from .parquet import read_parquet
from .part import Part
from .text_files import read_text
from .workbook import WORKBOOK_SUFFIXES, read_workbook

READERS: dict[str, Callable[[Path, ReadOptions], Iterator[Record]]] = {
    ".txt": read_text,
    ".csv": partial(read_delimited, usual_separator=","),
    ".tsv": partial(read_delimited, usual_separator="\t"),
    ".jsonl": read_jsonl,
    ".ndjson": read_jsonl,
    ".json": read_json,
    ".parquet": read_parquet,
    **dict.fromkeys(WORKBOOK_SUFFIXES, read_workbook),
    ".token": read_text,  # Flickr30k
    ".tokens": read_text,  # WikiText
}


def format_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_file(path: Path, options: ReadOptions) -> Iterator[Record]:
    if format_of(path) not in READERS:
        raise InputError(f"{path} is not a kind of file that can be read. Save it as .txt, .csv, .jsonl or .parquet.")
    return READERS[format_of(path)](path, options)


def file_part(files: list[Path], options: ReadOptions) -> Part:
    """The rows of those files, end to end."""
    return Part(str(files[0]), lambda: chain.from_iterable(read_file(file, options) for file in files), files[0])
