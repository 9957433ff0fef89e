"""Parquet."""

from collections.abc import Iterator
from pathlib import Path

lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from hf_textvae_options import ReadOptions

from ...modeling.errors import InputError
from .lines import Record


def read_parquet(path: Path, options: ReadOptions) -> Iterator[Record]:
    try:
        with pq.ParquetFile(path) as file:
            yield from enumerate((row for batch in file.iter_batches(4096) for row in batch.to_pylist()), 1)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error
