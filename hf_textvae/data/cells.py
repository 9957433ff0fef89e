"""Keeping a spreadsheet from running a text as a formula, in a way that reading undoes."""

import json
import re
from typing import Any

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_QUOTATION = re.compile(r"'(?:[^']|\b'\b)+(?<!\s)'(?!\w)")  # as in "'-ing' words"


def _guarded(text: str) -> str:
    """No two texts get the same cell: one with apostrophes of its own gets another, and none becomes a quotation."""
    bare = text.lstrip("'")
    runs = bare.lstrip().startswith(("=", "+", "-", "@")) or bare.startswith(("\t", "\r"))
    if not runs or _NUMBER.fullmatch(bare.strip()) or _QUOTATION.match(text):
        return text
    return f"''{text}" if _QUOTATION.match(f"'{text}") else f"'{text}"


def as_cell(value: Any) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers stay numbers."""
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
    return "" if value is None else _guarded(text)


def from_cell(cell: str) -> str:
    return next((cell[n:] for n in (1, 2) if cell.startswith("'") and _guarded(cell[n:]) == cell), cell)
