"""The commands that take a body of texts as a whole: `similar`, `cluster` and `grow`."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from hf_textvae import InputError, TextVAE
from hf_textvae.data.table import Table
from hf_textvae.data.writing import FORMATS, check_target, output_format, write_rows
from hf_textvae.evaluation.gain import Gain
from hf_textvae.modeling.errors import BadItem
from hf_textvae.modeling.summary import TrainingSummary
from hf_textvae.progress import printable, say
from hf_textvae_options import ReadOptions

from .inputs import data_table, free_names

TABLES = ("csv", "tsv", "jsonl")
SHOWN_EXAMPLES = 3


def _start(args: Namespace, formats: tuple[str, ...] = FORMATS) -> tuple[str, TextVAE, dict[str, str]]:
    """The output's format, the model and its usual columns. A file in the way is noticed before any work."""
    kind = output_format(args.out, args.format, formats)
    if args.out:
        check_target(args.out, args.overwrite)
    vae = TextVAE.from_pretrained(args.model, args.device)
    return kind, vae, TrainingSummary.of(vae.model.config).columns


@contextmanager
def _by_line(table: Table) -> Iterator[None]:
    try:
        yield
    except BadItem as error:
        line = list(table.values("line"))[error.position]
        raise InputError(f"{table.name}, line {line}: the text {error.problem}") from error


def similar(args: Namespace) -> None:
    kind, vae, columns = _start(args)
    table = data_table(args.data, ReadOptions(**args.reading), columns, "train")
    with _by_line(table):
        found = vae.similar(args.queries, list(table.values("text")), args.n)
    wanted = {match.index for matches in found for match in matches}
    fields = {index: row for index, row in enumerate(table.row_fields()) if index in wanted}
    names = free_names(["query", "similarity"], table.columns)

    def rows() -> Iterator[dict[str, Any]]:
        for query, matches in zip(args.queries, found, strict=True):
            for index, text, cosine in matches:
                if kind == "txt":
                    yield {"query": query, "similarity": f"{cosine:.3f}", "text": text}
                else:
                    yield {names["query"]: query, names["similarity"]: round(cosine, 4)} | fields[index]

    plain = ["query"] * (len(args.queries) > 1) + ["similarity", "text"]
    write_rows(rows(), [*names.values(), *table.columns], plain, kind, args.out, args.overwrite)


def cluster(args: Namespace) -> None:
    kind, vae, columns = _start(args)
    table = data_table(args.data, ReadOptions(**args.reading), columns, "train")
    with _by_line(table):
        found = vae.cluster(list(table.values("text")), args.n)
    if args.out or args.format:
        names = free_names(["cluster", "cluster_name"], [] if kind == "txt" else table.columns)
        fields = ({"text": text} for text in table.values("text")) if kind == "txt" else table.row_fields()
        rows = (
            row | {names["cluster"]: own, names["cluster_name"]: found.names[own]}
            for row, own in zip(fields, found.assignments.tolist(), strict=True)
        )
        write_rows(rows, [*table.columns, *names.values()], [*names, "text"], kind, args.out, args.overwrite)
    if args.out or not args.format:
        print(f"{len(found.names):,} clusters of {len(table):,} texts")
        for number, (name, size, examples) in enumerate(zip(found.names, found.sizes, found.examples, strict=True)):
            print(f"\n{number}. {printable(name)} ({size:,})")
            for text in examples[:SHOWN_EXAMPLES]:
                print(f"   {printable(text[:200])}")


def grow(args: Namespace) -> None:
    kind, vae, columns = _start(args, TABLES)
    options = ReadOptions(**args.reading)
    table = _labelled_table(args.labelled, options, columns)
    rows = list(zip(table.values("text"), table.labels(), strict=True))
    unlabelled = [text for text, label in rows if not label]
    if unlabelled:
        say(f"{len(unlabelled):,} texts have no label under {table.label_column!r}, and count as unlabelled.")
    if args.unlabelled:
        usual = columns | {"text_column": table.text_column}
        unlabelled += data_table(
            args.unlabelled, replace(options, text_column=None, label_column=None), usual, "train"
        ).values("text")
    texts, labels = [text for text, label in rows if label], [label for _, label in rows if label]
    grown = vae.grow(texts, labels, unlabelled or None, args.per_label, args.seed)

    names = [table.text_column, str(table.label_column)]  # so that the two files can be joined
    written = (dict(zip(names, row, strict=True)) for row in zip(grown.text, grown.label, strict=True))
    write_rows(written, names, names, kind, args.out, args.overwrite)
    print(printable(f"Wrote {len(grown):,} new texts to {args.out}, to add to the {len(texts):,} labelled ones."))
    print("Cross-validated on those, they bring")
    for name, gain in grown.attrs["gain"].items():
        print(f"  to a classifier of {name}: {Gain(**gain).in_words()}")


def _labelled_table(argument: str, options: ReadOptions, usual_columns: dict[str, str]) -> Table:
    """Unless it is named, the column of labels is the model's, or `label`, or the only one beside the texts."""
    if options.label_column is None:
        if argument == "-":
            raise InputError("Name the classes of standard input with --label-column.")
        table = data_table(argument, options, usual_columns, "train")
        others = [name for name in table.columns if name != table.text_column]
        likely = [name for name in others if name.lower() in (usual_columns.get("label_column", "").lower(), "label")]
        if len(likely or others) != 1:
            raise InputError(f"Name the classes with --label-column, one of: {', '.join(map(repr, table.columns))}.")
        options = replace(options, label_column=(likely or others)[0])
    return data_table(argument, options, usual_columns, "train")
