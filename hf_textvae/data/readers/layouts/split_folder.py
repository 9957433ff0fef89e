"""A folder of splits, each a file, some shards, some parallel files or a folder."""

import re
from collections import defaultdict
from pathlib import Path

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError

from ..folders import data_files_in, stem_of, subfolders_of
from ..formats import file_part
from ..image_folder import has_only_images
from ..part import Found, Splits
from ..splits import is_plain, listed, role_of
from .parallel import parallel_groups, parallel_part

_SHARD = re.compile(r"(.+?)-(\d+)-of-(\d+)")


def open_plain_split_folder(path: Path, options: ReadOptions, paired: bool) -> Splits | None:
    """With a split called just train, say, there is no doubt, whatever else the folder holds."""
    return _splits_in(path, options, needs_plain_name=True)


def open_split_folder(path: Path, options: ReadOptions, paired: bool) -> Found | None:
    """One set of shards that is named for no split is the whole of the data."""
    splits = _splits_in(path, options, needs_plain_name=False)
    if splits and len(splits) == 1 and not any(map(_names_a_split, splits)):
        return next(iter(splits.values()))
    return splits


def _splits_in(folder: Path, options: ReadOptions, needs_plain_name: bool) -> Splits | None:
    if not folder.is_dir():
        return None
    groups = parallel_groups(folder, options)
    sides = {file for group in groups.values() for file in group.values()}
    shards, wholes = defaultdict(list), defaultdict(list)
    for file in data_files_in(folder):
        if shard := _SHARD.match(file.name):
            shards[shard[1]].append(file)
        elif file not in sides and _names_a_split(stem_of(file)):
            wholes[stem_of(file)].append(file)
    for subfolder in subfolders_of(folder):
        if _names_a_split(subfolder.name) and not has_only_images(subfolder):  # their captions are elsewhere
            wholes[subfolder.name].append(subfolder)
    names = [*groups, *shards, *wholes]
    is_divided = any(map(is_plain, names)) if needs_plain_name else shards or any(map(_names_a_split, names))
    if not is_divided:
        return None
    splits: Splits = {name: parallel_part(group, options) for name, group in groups.items()}
    splits |= {name: file_part(_in_order(files), options) for name, files in shards.items() if name not in wholes}
    for name, (first, *others) in wholes.items():
        if not others:
            splits[name] = first
        elif is_plain(name):
            raise InputError(f"{folder} has several {name} splits: {listed(p.name for p in wholes[name])}. Name one.")
        else:
            splits |= {path.name: path for path in wholes[name]}
    return splits


def _names_a_split(name: str) -> bool:
    return is_plain(name) or role_of(name) is not None


def _in_order(files: list[Path]) -> list[Path]:
    """Shards, only if each is there once. They may be numbered from 0 or from 1."""
    shards = {path: found for path in files if (found := _SHARD.match(path.name))}
    paths = sorted(shards, key=lambda path: int(shards[path][2]))
    numbers = [int(shards[path][2]) for path in paths]
    first = shards[paths[0]]
    total = int(first[3])
    if len(set(numbers)) < len(numbers) or len(paths) > total or any(int(one[3]) != total for one in shards.values()):
        listing = ", ".join(path.name for path in paths[:6])
        raise InputError(f"{paths[0].parent} mixes the shards of several sets ({listing}). Keep only one set there.")
    if len(paths) < total:
        start = int(numbers[0] > 0 and numbers[-1] == total)
        missing = min(set(range(start, start + len(paths) + 1)) - set(numbers))
        name = f"{first.string[: first.start(2)]}{missing:0{len(first[2])}}{first.string[first.end(2) :]}"
        raise InputError(
            f"{paths[0].parent} has {len(paths)} of {total} shards, and lacks {name}. Copy the rest, or name one file."
        )
    return paths
