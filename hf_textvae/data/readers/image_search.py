"""Finding the images that a table names. Published sets seldom say which folder they are in."""

import os
import re
import unicodedata
from collections import defaultdict
from pathlib import Path

from hf_textvae_runtime.errors import InputError

from ...progress import say
from .folders import is_hidden, stem_of, subfolders_of
from .image_folder import are_copies, images_in
from .splits import listed

NAMES_TRIED = 20  # in each folder that may hold the images


def find_images(names: list[str], table: Path | None, image_folder: str | None) -> dict[str, Path]:
    """The path for each name. That of a missing image is where it was expected."""
    if image_folder is not None:
        folder = Path(os.path.expanduser(image_folder))
        if not folder.is_dir():
            raise InputError(f"There is no folder {image_folder!r}. Give `image_folder` the one with the images.")
    elif table is None:
        return {name: Path(name) for name in names}
    else:
        folder = table.parent
    paths = {name: folder / name for name in names}
    if not (missing := [name for name, path in paths.items() if not os.path.isfile(path)]):
        return paths
    if images := _images_under(folder):
        # Paths from another machine are known only by their last part, and only where the user has said to look.
        found = _match(missing, _own_images(images, table, missing), by_last_part=image_folder is not None)
    elif table and image_folder is None and (holder := _folder_next_to(table, missing[:NAMES_TRIED])):
        say(f"The images of {table.name} are taken from {holder}.")
        found = {name: holder / name for name in missing}
    else:
        found = {}
    if not found and len(missing) == len(paths):
        raise InputError(
            f"{table or 'The data'} names {len(paths):,} images, such as {missing[0]!r}, and none is in {folder}. "
            "Name the folder that holds them with `image_folder`."
        )
    return paths | found


def _match(names: list[str], images: list[Path], by_last_part: bool) -> dict[str, Path]:
    by_name, found = defaultdict(list), {}
    for image in images:
        by_name[_composed(image.name)].append(image)
    for name in names:
        twins = by_name[_composed(name.rpartition("/")[2])]
        exact = [twin for twin in twins if _composed(f"/{twin.as_posix()}").endswith(_composed(f"/{name}"))]
        if exact or (twins and by_last_part):
            found[name] = _one_of(exact or twins, name)
    return found


def _images_under(folder: Path) -> list[Path]:
    """Large folders of images are often links to another disk."""
    links = [path for path in subfolders_of(folder) if path.is_symlink()]
    return [image for place in (folder, *links) for image in images_in(place)]


def _folder_next_to(table: Path, names: list[str]) -> Path | None:
    """For captions in a folder of their own. Folders are probed and not searched: the one above may be a whole home."""
    above = Path(os.path.normpath(table.parent / os.pardir))
    for folders in ([above], above.glob("*/"), above.glob("*/*/")):
        shown = (folder for folder in folders if not any(map(is_hidden, folder.relative_to(above).parts)))
        holders = sorted(folder for folder in shown if any(os.path.isfile(folder / name) for name in names))
        holders = [folder for folder in holders if _is_named_in(folder, table)] or holders
        if len(holders) > 1:
            raise InputError(
                f"The images of {table} may be in {listed(map(str, holders))}. Name one with `image_folder`."
            )
        if holders:
            return holders[0]
    return None


def _own_images(images: list[Path], table: Path | None, names: list[str]) -> list[Path]:
    """For captions_val2017.json, those of val2017 if it has most of them: other splits may use the same names."""
    folders = {folder for folder in {image.parent for image in images} if table and _is_named_in(folder, table)}
    own = [image for image in images if image.parent in folders]
    return own if 2 * len({image.name for image in own}.intersection(names)) > len(names) else images


def _is_named_in(folder: Path, table: Path) -> bool:
    return bool(re.search(rf"(?<![^\W_]){re.escape(folder.name)}(?![^\W_])", stem_of(table), re.IGNORECASE))


def _one_of(twins: list[Path], name: str) -> Path:
    first, *others = twins
    if not all(are_copies(first, other) for other in others):
        raise InputError(
            f"{name!r} may be {listed(map(str, twins))}, which differ. Name the folder to use with `image_folder`."
        )
    return first


def _composed(name: str) -> str:
    """Macs spell accents in file names otherwise."""
    return unicodedata.normalize("NFC", name)
