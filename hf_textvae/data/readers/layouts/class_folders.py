"""One text a file, in a folder for each class, as in aclImdb and 20 Newsgroups."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError

from ..folders import entries_of, refuse_tables_beside, stem_of, subfolders_of
from ..formats import format_of
from ..lines import MAX_TEXT_CHARACTERS, Record, read_lines
from ..part import Part
from ..splits import role_of

UNLABELLED = ("unsup", "unlabeled", "unlabelled")


def open_class_folders(path: Path, options: ReadOptions, paired: bool) -> Part | None:
    folders = subfolders_of(path) if path.is_dir() else []
    files = [file for folder in folders for file in entries_of(folder) if _is_a_text(file)]
    classes = {file.parent for file in files}
    # With one file in each folder, or only splits, the texts are more likely their lines.
    if not 1 < len(classes) < len(files) or all(role_of(stem_of(file)) for file in files):
        return None
    if all(role_of(folder.name) for folder in classes):
        return None
    refuse_tables_beside(path, "folders of texts")
    label = options.label_column or "label"
    return Part(
        str(path), partial(_read, files, label, options), columns={"text_column": "text", "label_column": label}
    )


def _is_a_text(path: Path) -> bool:
    return (format_of(path) in (".txt", ".md") or path.name.isdigit()) and path.is_file()


def _read(files: list[Path], label: str, options: ReadOptions) -> Iterator[Record]:
    for number, file in enumerate(files, 1):
        text, folder = "", file.parent.name
        for line in read_lines(file, options.encoding):
            text += line
            if len(text) > MAX_TEXT_CHARACTERS:
                raise InputError(f"{file} is one text, over the limit of {MAX_TEXT_CHARACTERS:,} characters. Split it.")
        yield number, {"file": f"{folder}/{file.name}", label: None if folder in UNLABELLED else folder, "text": text}
