"""Writing results row by row. A file appears whole or not at all, and replaces nothing unless told to."""

import csv
import math
import os
import secrets
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import numpy as np

from hf_textvae_runtime.errors import InputError

from ..progress import json_text, printable
from .cells import as_cell

FORMATS = ("txt", "csv", "tsv", "jsonl")


def check_target(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give `out` a file name.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Pass `overwrite=True` to replace it, or give another `out`.")


@contextmanager
def new_file(path: Path, overwrite: bool, mode: str = "w") -> Iterator[IO[Any]]:
    check_target(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    # The mark tells spreadsheets that a table is UTF-8.
    text = {
        "encoding": "utf-8-sig" if path.suffix.lower() in (".csv", ".tsv") else "utf-8",
        "newline": "",
        "errors": "backslashreplace",
    }
    try:
        with open(part, mode, **({} if "b" in mode else text)) as file:  # type: ignore[call-overload]
            yield file
        check_target(path, overwrite)
        os.replace(part, path)
    finally:
        part.unlink(missing_ok=True)


def output_format(out: Path | None, asked: str | None, allowed: tuple[str, ...] = FORMATS) -> str:
    kind = asked or (out.suffix.lower().lstrip(".") if out else allowed[0])
    if kind not in allowed:
        raise InputError(
            f"This command cannot write {out or kind}. "
            f"Give `out` a name that ends in {', '.join(f'.{name}' for name in allowed)}."
        )
    return kind


def write_rows(
    rows: Iterable[dict[str, Any]], columns: list[str], plain: list[str], kind: str, out: Path | None, overwrite: bool
) -> None:
    """To `out`, or to standard output. Plain text holds only the `plain` columns, one row a line."""
    with new_file(out, overwrite) if out else nullcontext(sys.stdout) as file:
        if kind == "jsonl":
            file.writelines(json_text({name: _finite(value) for name, value in row.items()}) + "\n" for row in rows)
        elif kind == "txt":
            file.writelines("\t".join(printable(_plain(row[name])) for name in plain) + "\n" for row in rows)
        else:
            cell = (lambda value: printable(as_cell(value))) if file.isatty() else as_cell
            writer = csv.writer(file, delimiter="," if kind == "csv" else "\t")
            writer.writerow(map(cell, columns))
            writer.writerows([cell(row.get(name)) for name in columns] for row in rows)
        file.flush()


def write_array(chunks: Iterable[np.ndarray], shape: tuple[int, int], out: Path, overwrite: bool) -> None:
    """A float32 .npy file, without holding the array."""
    with new_file(out, overwrite, "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        for chunk in chunks:
            file.write(chunk.astype("<f4").tobytes())


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _plain(value: Any) -> str:
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)
