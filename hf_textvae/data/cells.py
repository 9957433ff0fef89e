"""Keeping a spreadsheet from running a text as a formula, in a way that reading undoes."""

import json
import re
from typing import Any

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_QUOTED_SIGN = re.compile(r"'[-+=@]' ")  # as in "'-' is a hyphen"


def _would_run(text: str) -> bool:
    """Apostrophes at its start aside, so that a text which has its own gets one more, and keeps its own."""
    bare = text.lstrip("'")
    runs = bare.lstrip().startswith(("=", "+", "-", "@")) or bare.startswith(("\t", "\r"))
    return runs and not _NUMBER.fullmatch(bare.strip())


def as_cell(value: Any) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers stay numbers."""
    if value is None:
        return ""
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
    return f"'{text}" if _would_run(text) else text


def from_cell(cell: str) -> str:
    is_guarded = cell.startswith("'") and _would_run(cell) and not _QUOTED_SIGN.match(cell)
    return cell[1:] if is_guarded else cell
