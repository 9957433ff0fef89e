"""A table's rows and pictures on disk, in files without a name: however the process ends, nothing is left behind."""

import hashlib
import io
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from hf_textvae_runtime.pictures import PackedPicture

SCHEMA = pa.schema([("line", pa.int64()), *((name, pa.string()) for name in ("text", "source", "label", "row"))])


class _NamelessFile:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        weakref.finalize(self, self._file.close)

    def append(self, content: Any) -> int:
        """Returns its offset."""
        offset = self._file.seek(0, 2)
        self._file.write(content)
        return offset

    def read(self, offset: int, size: int) -> bytes:
        # Not mapped: every page touched would count towards the process's memory.
        self._file.seek(offset)
        return self._file.read(size)


class PictureStore:
    """The pictures in the cells of a table. Its file lasts as long as any of them is referred to."""

    def __init__(self, table_name: str) -> None:
        self._table_name = table_name
        self._file = _NamelessFile()
        self._pictures: dict[str, PackedPicture] = {}

    def add(self, content: bytes, name: str | None, row: int) -> PackedPicture:
        """The same bytes give the same picture, so that its rows are references of one source."""
        digest = hashlib.sha256(content).hexdigest()
        if digest not in self._pictures:
            file, offset, size = self._file, self._file.append(content), len(content)
            # The digest tells apart the rows of two tables in memory, which have the same name.
            picture = PackedPicture(f"{self._table_name}, row {row}: {name or 'image'} [{digest[:8]}]")
            picture.open = lambda: io.BytesIO(file.read(offset, size))
            self._pictures[digest] = picture
        return self._pictures[digest]


class RowStore:
    def __init__(self) -> None:
        self._file = _NamelessFile()
        self._batches: list[tuple[int, int, int]] = []  # offset, bytes, rows
        self.length = 0

    def append(self, rows: list[tuple[Any, ...]]) -> None:
        content = pa.record_batch(list(zip(*rows, strict=True)), schema=SCHEMA).serialize()
        self._batches.append((self._file.append(content), content.size, len(rows)))
        self.length += len(rows)

    def values(self, column: str, rows: np.ndarray | None = None) -> Iterator[Any]:
        """A column's values, at `rows` if given, which must rise."""
        start = 0
        for offset, size, count in self._batches:
            wanted = None if rows is None else rows[slice(*np.searchsorted(rows, [start, start + count]))] - start
            start += count
            if wanted is None or len(wanted):
                chunk = pa.ipc.read_record_batch(self._file.read(offset, size), SCHEMA)[column]
                yield from (chunk if wanted is None else chunk.take(wanted)).to_pylist()
