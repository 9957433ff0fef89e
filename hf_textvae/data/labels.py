"""Classes as people save them. From pandas or R, a column with gaps has 1 as 1.0, and its gaps as NaN or NA."""

import re
from collections.abc import Iterable
from typing import Any

NO_LABEL = ""
_ALWAYS_MISSING = {NO_LABEL, "nan", "<na>", "n/a", "#n/a", "null", "\\n"}


def as_label(value: Any) -> str:
    """A cell as a string, which is empty if the cell is."""
    if isinstance(value, str):
        return value.strip()
    import pandas as pd  # slow to import

    if pd.api.types.is_scalar(value) and pd.isna(value):
        return NO_LABEL
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def without_decimals(label: str) -> str:
    whole = re.fullmatch(r"(-?\d+)\.0+", label)
    return whole[1] if whole else label


def class_names(labels: Iterable[str]) -> dict[str, str]:
    """For each spelling in a column, its class or `NO_LABEL`.

    The rest of the column decides two of them: NA is a class among codes such as EU, and None among words.
    """
    spellings = set(labels)
    missing = {label for label in spellings if label.lower() in _ALWAYS_MISSING}
    others = spellings - missing - {"NA", "None"}
    if not any(re.fullmatch("[A-Z]{2,5}", label) for label in others) or not any(len(label) == 2 for label in others):
        missing.add("NA")
    if others and all(re.fullmatch(r"[-+]?[\d.]+|True|False", label) for label in others):
        missing.add("None")
    return {label: NO_LABEL if label in missing else without_decimals(label) for label in spellings}
