"""The INPUT arguments of a command, as rows: typed texts, data files, images and folders of them."""

import io
import json
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from hf_textvae.data.readers.formats import READERS, format_of
from hf_textvae.data.readers.hub import HUB_PREFIX
from hf_textvae.data.readers.image_folder import images_in, inspect_images, is_image_name, refuse_bad_images
from hf_textvae.data.table import Table, read_images, read_table
from hf_textvae.progress import say
from hf_textvae_options import ReadOptions
from hf_textvae_runtime import InputError

PATH_START = re.compile(r"(\.\.?|~|[A-Za-z]:|\\)[/\\]\w|\.\.[/\\]|/\w+/|[/\\]\w\S+$")
PATH_LIKE = re.compile(r"\w{2}[/\\][\w.-]{3}|[\w)]\.[A-Za-z][A-Za-z0-9]{1,7}$")  # a folder, or a file's ending
OTHER_SUFFIXES = ".docx .doc .rtf .pdf .xml .npy .npz .pkl .arrow .zip .gz .bz2 .xz .zst"


@dataclass
class Item:
    value: str  # a text, or an image's path
    fields: dict[str, Any]  # the user's row, which the output keeps
    place: str

    def characters(self) -> int:
        """Roughly, with its row."""
        return len(self.value) + 16 * len(self.fields)


@dataclass
class Inputs:
    count: int
    columns: list[str]
    items: Iterator[Item]


def free_names(columns: list[str], taken: list[str]) -> dict[str, str]:
    """For each of our columns, a name that none of the user's has."""
    names = {}
    for name in columns:
        names[name] = name
        while names[name] in taken:
            names[name] = f"textvae_{names[name]}"
    return names


def text_inputs(
    arguments: list[str], options: ReadOptions, usual_columns: dict[str, str], as_sources: bool, by_position: bool
) -> Inputs:
    """`by_position` says that nothing but their order will match the results to the inputs."""
    parts = []
    # One word among typed texts may be a folder's name by chance.
    takes_folders = sum(map(os.path.exists, arguments)) >= min(2, len(arguments))
    for number, argument in enumerate(arguments, 1):
        data: Any = argument
        if argument == "-":
            data = _standard_input(options.encoding)
        elif not _names_data(argument, takes_folders):
            parts.append(Inputs(1, ["text"], iter([Item(argument, {"text": argument}, f"Input {number}")])))
            continue
        parts.append(_table_inputs(data, options, usual_columns, as_sources, by_position))
    columns = list(dict.fromkeys(name for part in parts for name in part.columns))
    return Inputs(sum(part.count for part in parts), columns, chain.from_iterable(part.items for part in parts))


def _standard_input(encoding: str) -> Any:
    if isinstance(sys.stdin, io.TextIOWrapper):
        try:
            sys.stdin.reconfigure(encoding=encoding, errors="surrogateescape", newline=None)
        except LookupError as error:
            raise InputError(f"There is no encoding called {encoding!r}.") from error
        except io.UnsupportedOperation as error:
            raise InputError("Standard input can be read only once. Give - only once.") from error
    return sys.stdin


def _names_data(argument: str, takes_folders: bool) -> bool:
    """An argument that looks like a path is one, even if it is mistyped. Typed text never goes to the network."""
    one_word = len(argument.split()) == 1 and "://" not in argument
    if is_image_name(argument) and (one_word or os.path.isfile(argument)):
        raise InputError(f"This model reads text, not images, and {argument} is an image.")
    path = os.path.expanduser(argument)
    if argument.startswith(HUB_PREFIX) or os.path.isfile(path) or format_of(Path(path)) in READERS:
        return True
    folder, separator, _ = argument.replace("\\", "/").partition("/")
    if os.path.isdir(path):
        return takes_folders or bool(separator)
    starts_in_a_folder = PATH_START.match(argument) or (separator and os.path.isdir(folder))
    if starts_in_a_folder or (one_word and PATH_LIKE.search(argument)) or _ends_like_a_data_file(argument):
        raise InputError(
            f"There is no file or folder {argument!r}. Name a data set on the Hub as {HUB_PREFIX}owner/name; "
            "if it is a text, give it on standard input."
        )
    return False


def _ends_like_a_data_file(argument: str) -> bool:
    """Give or take the order of its letters, and a backup's or a download's mark."""
    suffix = re.search(r"[\w)](\.[a-z]\w+)(\.\d+|\.bak|\.old|\.part|~)?$", argument.lower()[-20:])
    return bool(suffix and sorted(suffix[1]) in map(sorted, [*READERS, *OTHER_SUFFIXES.split()]))


def data_table(argument: str, options: ReadOptions, usual_columns: dict[str, str], split: str = "test") -> Table:
    """Of a DATA argument, for a command that needs all its texts at once."""
    data = _standard_input(options.encoding) if argument == "-" else argument
    return _whole_table(data, options, usual_columns, False, False, split)


def _whole_table(
    data: Any,
    options: ReadOptions,
    usual_columns: dict[str, str],
    as_sources: bool,
    by_position: bool,
    split: str = "test",
) -> Table:
    usual = {name: column for name, column in usual_columns.items() if name != "label_column"}
    table = read_table(data, options, split, sources_only=as_sources, keep_rows=True, usual_columns=usual)
    if table.has_images:
        raise InputError(f"This model reads text, not images, and {table.name} holds images.")
    if not options.skip_bad:
        table.require_every_row(by_position)
    if table.skipped:
        say(f"Skipped in {table.name}: {table.skipped_note()}.")
    return table


def _table_inputs(
    data: Any, options: ReadOptions, usual_columns: dict[str, str], as_sources: bool, by_position: bool
) -> Inputs:
    table = _whole_table(data, options, usual_columns, as_sources, by_position)
    rows = zip(table.values("text"), table.row_fields(), table.values("line"), strict=True)
    items = (Item(text, fields, f"{table.name}, line {line}: the text") for text, fields, line in rows)
    return Inputs(len(table), table.columns, items)


def image_inputs(arguments: list[str], options: ReadOptions) -> Inputs:
    """Every image is opened first, so that a bad one cannot end a long job half way."""
    items = [item for argument in arguments for item in _images(argument, options)]
    usable, problems = inspect_images([item.value for item in items], [])
    refuse_bad_images(problems, options.skip_bad)
    items = [item for item in items if item.value in usable]
    return Inputs(len(items), list(dict.fromkeys(name for item in items for name in item.fields)), iter(items))


def _images(argument: str, options: ReadOptions) -> list[Item]:
    path = Path(argument := os.path.expanduser(argument))
    is_folder = os.path.isdir(argument)
    if is_folder and not options.split and (found := images_in(path)):
        return [Item(str(image), {"file_name": str(image)}, str(image)) for image in found]
    if is_folder or argument.startswith(HUB_PREFIX) or (os.path.isfile(argument) and format_of(path) in READERS):
        return _listed_images(argument, options)
    if not os.path.isfile(argument) and not is_image_name(argument):
        raise InputError(f"This model reads images, not text, and {argument[:60]!r} is not an image file or a folder.")
    return [Item(argument, {"file_name": argument}, argument)]


def _listed_images(data: str, options: ReadOptions) -> list[Item]:
    name, rows = read_images(data, options, "test")
    if gaps := [line for line, image, _ in rows if not image]:
        if not options.skip_bad:
            raise InputError(
                f"{name}, line {gaps[0]}: no image. Fill it in, or pass `skip_bad=True` to leave such rows out."
            )
        say(f"Skipped in {name}: {len(gaps):,} without an image (first at line {gaps[0]}).")
    return [
        Item(image, _as_plain_row(fields), f"{name}, line {line}: the image") for line, image, fields in rows if image
    ]


def _as_plain_row(fields: dict[str, Any]) -> Any:
    """With only what JSON can hold, as a table's rows are."""
    return json.loads(json.dumps(fields, default=str))
