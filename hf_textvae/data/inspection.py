"""What a table holds, and what training would make of it."""

from itertools import islice
from typing import Any

import numpy as np

from .dataset import TokenRows
from .holdout import first_copies, row_hashes
from .personal import count_personal_data
from .readers.image_folder import inspect_images
from .table import Table
from .tokenizer import tokenizer_for
from .words import split_words


def describe(table: Table, max_length: int) -> dict[str, Any]:
    skipped = sum(table.skipped.values())
    rows = first_copies(row_hashes(table))
    problems = inspect_images(list(table.values("source")), table.uncaptioned)[1] if table.has_images else []
    return {
        "rows": table.rows_kept + skipped,
        "kept": len(table),
        "skipped": skipped,
        "skipped_reasons": dict(table.skipped),
        "text_column": table.text_column,
        "reference_columns": table.reference_columns,
        "source_column": table.source_column,
        "label_column": table.label_column,
        "words": _spread(np.fromiter((len(split_words(text)) for text in table.values("text")), np.int32)),
        "characters": _spread(np.fromiter(map(len, table.values("text")), np.int32)),
        "duplicates": len(table) - len(rows),
        "multiline": sum("\n" in text for text in table.values("text")),
        "too_long": _count_too_long(table, rows, max_length),
        "personal_data": dict(count_personal_data(table.readable_rows(rows))),
        "bad_images": problems,
        "preview": list(islice(table.values("text"), 5)),
    }


def _spread(sizes: np.ndarray) -> dict[str, int]:
    return {"shortest": int(sizes.min()), "median": int(np.median(sizes)), "longest": int(sizes.max())}


def _count_too_long(table: Table, rows: np.ndarray, max_length: int) -> int:
    """A token is at least a byte, so a tokenizer is trained only if some text has enough bytes."""
    sizes = [
        np.fromiter((len(text.encode()) for text in table.values(column, rows)), np.int32)
        for column in table.tokenized_columns
    ]
    if not len(suspects := rows[np.max(sizes, axis=0) >= max_length]):
        return 0
    tokenizer = tokenizer_for(table, rows, "bpe", None, max_length)
    lengths = [
        TokenRows.encode(table.values(column, suspects), tokenizer).lengths for column in table.tokenized_columns
    ]
    return int((np.max(lengths, axis=0) > max_length).sum())
