"""What a folder holds, less what systems and publishers leave in it."""

import re
from collections.abc import Callable
from pathlib import Path

from hf_textvae_runtime.errors import InputError

from .formats import READERS, format_of

_ABOUT_THE_DATA = re.compile(r"(readme|licen[cs]e|citation|changelog|dataset_infos?)(\.\w+)?", re.IGNORECASE)


def is_hidden(name: str) -> bool:
    """Also the twins that macOS leaves, and the locks of Office."""
    return name.startswith((".", "~$")) or name == "__MACOSX"


def entries_of(folder: Path) -> list[Path]:
    return sorted((path for path in folder.iterdir() if not is_hidden(path.name)), key=str)


def subfolders_of(folder: Path) -> list[Path]:
    return [path for path in entries_of(folder) if path.is_dir()]


def data_files_in(folder: Path) -> list[Path]:
    return list(filter(_is_data_file, entries_of(folder)))


def refuse_tables_beside(folder: Path, found: str) -> None:
    """Either could be the data. Plain text and JSON are more often notes or settings, like aclImdb's URLs."""
    for table in (path for path in data_files_in(folder) if format_of(path) not in (".txt", ".json")):
        raise InputError(f"{folder} has both {table.name} and {found}. Name the one to read, or move the other.")


def metadata_files_in(folder: Path) -> list[Path]:
    return [path for path in data_files_in(folder) if path.name.lower().startswith("metadata.")]


def data_files_near(folder: Path, pattern: str, fits: Callable[[Path], bool] = bool) -> list[Path]:
    """Those in a folder that match and fit; failing that, those in its subfolders."""
    for place in (pattern, f"*/{pattern}"):
        matches = filter(_is_data_file, folder.glob(place, case_sensitive=False))
        shown = (path for path in matches if not any(map(is_hidden, path.relative_to(folder).parts)))
        if found := sorted(filter(fits, shown)):
            return found
    return []


def _is_data_file(path: Path) -> bool:
    return format_of(path) in READERS and not _ABOUT_THE_DATA.fullmatch(path.name) and path.is_file()


def stem_of(path: Path) -> str:
    """The name less .gz and its format's suffix."""
    name = re.sub(r"\.gz$", "", path.name, flags=re.IGNORECASE)
    return Path(name).stem if format_of(path) in READERS else name
