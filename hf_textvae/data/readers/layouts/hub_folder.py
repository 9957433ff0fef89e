"""A copy of a Hub repository, whose files are under data/ or a folder for each config; or an unpacked archive."""

from pathlib import Path

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError

from ..folders import data_files_in, entries_of, refuse_tables_beside, subfolders_of
from ..splits import role_of


def open_hub_folder(path: Path, options: ReadOptions, paired: bool) -> Path | None:
    folders = {folder.name: folder for folder in subfolders_of(path)} if path.is_dir() else {}
    wanted = options.dataset_config
    if wanted in folders:
        return folders[wanted]
    configs = [name for name, folder in folders.items() if any(role_of(entry.name) for entry in entries_of(folder))]
    is_misnamed = wanted not in (None, "default", *path.parts)
    if not (is_misnamed and configs):
        for name in ("data", "default"):
            if name in folders:
                refuse_tables_beside(path, f"the folder {name}")
                return folders[name]
        if len(folders) == 1 and not data_files_in(path):
            (only,) = folders.values()
            return None if only.resolve() in (path.resolve(), *path.resolve().parents) else only
    if configs:
        raise InputError(f"{path} needs a config. Give `dataset_config` one of: {', '.join(map(repr, configs))}.")
    return None
