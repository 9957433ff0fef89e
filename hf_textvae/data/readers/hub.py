"""Data sets on the Hub."""

import re
from pathlib import Path
from typing import Any

from hf_textvae_runtime.errors import InputError

from .formats import READERS, format_of

HUB_PREFIX = "hf://datasets/"


def load_from_hub(name: str, config: str | None) -> Any:
    """`name` is not a local path. Without the prefix it may be a mistyped one."""
    missing = f"There is no file or folder {name!r}"
    has_prefix = name.startswith(HUB_PREFIX)
    if not has_prefix and not _may_be_an_id(name):
        raise InputError(f"{missing}. Check the path; a data set on the Hub is named as {HUB_PREFIX}owner/name.")
    import datasets  # slow to import

    try:
        return datasets.load_dataset(name, *filter(None, [config]))
    except Exception as error:  # the library raises a dozen kinds, according to what failed
        if configs := re.search(r"(?:available configs|not found\. Available): \[(.*)\]", str(error)):
            raise InputError(f"{name} needs a config. Give `dataset_config` one of: {configs[1]}.") from error
        subject = name if has_prefix else f"{missing}, and it"
        raise InputError(f"{subject} could not be loaded from the Hub: {error}") from error


def _may_be_an_id(name: str) -> bool:
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        return False
    return format_of(Path(name)) not in READERS and not Path(name.split("/")[0]).exists()
