"""The `check` command."""

from argparse import Namespace

import numpy as np

from hf_textvae.data.holdout import hashes
from hf_textvae.data.inspection import describe
from hf_textvae.data.readers.opening import open_data
from hf_textvae.data.table import read_table
from hf_textvae.evaluation.expectation import expectation
from hf_textvae.inference.decoding import check_count
from hf_textvae.modeling.hub import personal_data_in_words
from hf_textvae.progress import json_text, printable
from hf_textvae.training.train import task_named
from hf_textvae_options import ReadOptions

from .parser import as_flags


def check(args: Namespace) -> None:
    check_count("max_length", args.max_length, maximum=1_000_000)
    options, paired = ReadOptions(**args.reading), task_named(args.task, ()).reads_sources
    data = open_data(args.data, options, paired)
    split = next(filter(data.has, ["train", "test", *data.splits]), "train")
    table = read_table(data, options, split, paired=paired)
    found = describe(table, args.max_length)
    found["splits"] = data.splits
    distinct = len(np.unique(hashes(table.values(table.key_column))))
    has_latent = "latent" in task_named(args.task, ()).features
    found["expectation"] = expectation(table, np.arange(len(table)), distinct, has_latent)
    if args.json:
        print(json_text(found, indent=2))
        return
    chosen = [f"{role} {found[f'{role}_column']!r}" for role in ("text", "source", "label") if found[f"{role}_column"]]
    if table.reference_columns:
        chosen[0] += f" (the references {', '.join(map(repr, table.reference_columns))})"
    lines = [
        f"{table.name}: {found['rows']:,} rows, {found['kept']:,} texts kept",
        *([f"Splits (--split chooses): {', '.join(data.splits)}"] if data.splits else []),
        f"Skipped: {table.skipped_note() or 'none'}",
        f"Columns: {', '.join(chosen)}",
        *(
            f"{unit.capitalize()} a text: " + ", ".join(f"{name} {size:,}" for name, size in found[unit].items())
            for unit in ("words", "characters")
        ),
        f"Texts that span several lines: {found['multiline']:,}",
        f"Duplicates, which training removes: {found['duplicates']:,}",
        f"Over {args.max_length} tokens, which training leaves out: {found['too_long']:,}",
        f"Personal data, which --redact replaces: {personal_data_in_words(found['personal_data']) or 'none found'}",
        *(f"Unusable: {problem}" for problem in found["bad_images"]),
        as_flags(found["expectation"], args.parser),
        "First texts:",
        *(f"  {text[:200]}" for text in found["preview"]),
    ]
    print("\n".join(map(printable, lines)))
