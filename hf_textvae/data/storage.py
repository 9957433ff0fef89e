"""A table's rows on disk, in a file without a name: however the process ends, no text is left behind."""

import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

SCHEMA = pa.schema([("line", pa.int64()), *((name, pa.string()) for name in ("text", "source", "label", "row"))])


class RowStore:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the store)
        weakref.finalize(self, self._file.close)
        self._batches: list[tuple[int, int, int]] = []  # offset, bytes, rows
        self.length = 0

    def append(self, rows: list[tuple[Any, ...]]) -> None:
        content = pa.record_batch(list(zip(*rows, strict=True)), schema=SCHEMA).serialize()
        self._batches.append((self._file.seek(0, 2), content.size, len(rows)))
        self._file.write(content)
        self.length += len(rows)

    def values(self, column: str, rows: np.ndarray | None = None) -> Iterator[Any]:
        """A column's values, at `rows` if given, which must rise."""
        start = 0
        for offset, size, count in self._batches:
            wanted = None if rows is None else rows[slice(*np.searchsorted(rows, [start, start + count]))] - start
            start += count
            if wanted is None or len(wanted):
                # Not mapped: every page touched would count towards the process's memory.
                self._file.seek(offset)
                chunk = pa.ipc.read_record_batch(self._file.read(size), SCHEMA)[column]
                yield from (chunk if wanted is None else chunk.take(wanted)).to_pylist()
