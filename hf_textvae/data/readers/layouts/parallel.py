"""Files that match line by line, such as train.de and train.en. Each is a column, named by its ending."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError

from ..folders import entries_of, stem_of
from ..formats import READERS, format_of
from ..lines import BLANK_ROW, Record, read_lines, text_records
from ..part import Found, Part
from ..splits import listed
from ..text_files import separator_of

type Sides = dict[str, Path]

_ROLE = r"source|target|src|tgt|trg|(?:ref|reference|target|tgt)\d+"
_LANGUAGE = r"(?!(?i:md|py|sh|gz|xz|js|db|pb)$)[A-Za-z]{2}(?:[_-][A-Z][A-Za-z]{1,3})?|[a-z]{3}_[A-Z][a-z]{3}"
_MARKUP = re.compile(r"<(url|keywords|speaker|talkid|title|description|reviewer|translator|doc|/doc)\b.*>\s*")  # IWSLT


def open_parallel(path: Path, options: ReadOptions, paired: bool) -> Found | None:
    if path.is_dir():
        parts = {name: parallel_part(sides, options) for name, sides in parallel_groups(path, options).items()}
        return next(iter(parts.values())) if len(parts) == 1 else {**parts}
    if (own := _name_and_side(path, options)) is None:
        return None
    if paired and (sides := parallel_groups(path.parent, options).get(own[0])):
        return parallel_part(sides, options)
    if format_of(path) in READERS:
        return None
    return Part(str(path), lambda: text_records(_lines(path, options.encoding)), path)


def parallel_groups(folder: Path, options: ReadOptions) -> dict[str, Sides]:
    groups: dict[str, Sides] = defaultdict(dict)
    for path in entries_of(folder):
        if (found := _name_and_side(path, options)) and path.is_file():
            name, side = found
            groups[name].setdefault(side, path)  # train.de comes before train.de.gz
    return {name: sides for name, sides in groups.items() if len(sides) > 1 and not _are_tables(sides, options)}


def parallel_part(sides: Sides, options: ReadOptions) -> Part:
    first, *others = sides.values()
    return Part(" + ".join([str(first), *(path.name for path in others)]), partial(_read, sides, options), first)


def _are_tables(sides: Sides, options: ReadOptions) -> bool:
    """As captions_de.txt and captions_en.txt may be."""
    return all(format_of(path) == ".txt" and separator_of(path, options) for path in sides.values())


def _name_and_side(path: Path, options: ReadOptions) -> tuple[str, str] | None:
    """Of train.de, train.de.gz, train_de.txt or src-train.txt."""
    is_txt, stem = format_of(path) == ".txt", stem_of(path)
    if format_of(path) in READERS and not is_txt:
        return None
    named = [re.escape(column) for column in (options.source_column, options.text_column) if column]
    side = "|".join([_ROLE, _LANGUAGE, *named])
    if found := re.fullmatch(rf"(.+?){'[._]' if is_txt else r'\.'}({side})", stem):
        return found[1], found[2]
    if is_txt and (found := re.fullmatch(rf"({_ROLE})(?:[._-](.+))?", stem)):
        return found[2] or "", found[1]
    return None


def _read(sides: Sides, options: ReadOptions) -> Iterator[Record]:
    if options.source_column in sides and options.text_column in sides:  # a third language need not match
        sides = {side: path for side, path in sides.items() if side in options.named_columns.values()}
    columns = [_lines(path, options.encoding) for path in sides.values()]
    for number, lines in enumerate(zip_longest(*columns), 1):
        if not any(line and line.strip() for line in lines):
            yield number, BLANK_ROW
        elif None in lines:
            counts = (f"{path} has {sum(1 for _ in _lines(path, options.encoding)):,}" for path in sides.values())
            raise InputError(f"Parallel files must have as many lines as each other: {listed(counts)}. Align them.")
        elif all(map(_MARKUP.fullmatch, lines)):
            yield number, "of markup"
        else:
            yield number, {side: line.rstrip("\r\n") for side, line in zip(sides, lines, strict=True)}


def _lines(path: Path, encoding: str) -> Iterator[str]:
    """Published corpora have carriage returns inside their lines, which would shift every later pair."""
    has_line_feeds = any(line.endswith("\n") for line in islice(read_lines(path, encoding), 100))
    return read_lines(path, encoding, newline="\n" if has_line_feeds else "")
