"""A folder that `save_to_disk` wrote."""

from pathlib import Path

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError

from ..objects import in_memory
from ..part import Found


def open_saved_dataset(path: Path, options: ReadOptions, paired: bool) -> Found | None:
    is_dataset = (path / "state.json").is_file() and (path / "dataset_info.json").is_file()
    if not is_dataset and not (path / "dataset_dict.json").is_file():
        return None
    import datasets  # slow to import

    try:
        return in_memory(datasets.load_from_disk(path), str(path))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} cannot be loaded as a saved data set: {error}. Save it again.") from error
