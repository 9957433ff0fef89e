"""Parquet."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hf_textvae_options import ReadOptions
from hf_textvae_runtime.errors import InputError

from .features import with_class_names
from .lines import Record

BATCH_ROWS = 4096
BATCH_BYTES = 1 << 22  # rows may hold photographs


def read_parquet(path: Path, options: ReadOptions) -> Iterator[Record]:
    import pyarrow as pa  # slow to import
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=BATCH_BYTES) as file:
            rows = (row for batch in file.iter_batches(_batch_size(file.metadata)) for row in batch.to_pylist())
            yield from enumerate(with_class_names(rows, _features(file.schema_arrow)), 1)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error


def _batch_size(metadata: Any) -> int:
    size = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
    return min(BATCH_ROWS, 1 + BATCH_BYTES * metadata.num_rows // max(size, 1))


def _features(schema: Any) -> dict[str, Any]:
    """Those that `datasets` noted, if it wrote the file. Other tools keep the note when they change a column."""
    noted = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features") or {}
    import pyarrow as pa  # slow to import

    return {field.name: noted.get(field.name) for field in schema if pa.types.is_integer(field.type)}
