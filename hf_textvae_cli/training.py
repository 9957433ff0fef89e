"""The commands that make or change a model: `train`, `demo` and `fit-attribute`."""

import shlex
from argparse import Namespace
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

import hf_textvae
from hf_textvae import InputError, TextVAE
from hf_textvae.data import synthetic
from hf_textvae.data.writing import write_rows
from hf_textvae.inference.latent.attributes import Attribute, balanced_rows
from hf_textvae.modeling.attachments import remove_unused_attachments, write_attachments
from hf_textvae.modeling.folders import replacing_files, write_lock
from hf_textvae.modeling.provenance import Provenance
from hf_textvae.progress import printable, say
from hf_textvae.training.attributes import MAX_LABELLED

from .printing import print_attribute, print_outcome, print_saved

DEMO_TEXTS = 30_000
DEMO_RECIPE: dict[str, Any] = {
    "minutes": 2,
    "encoder": "scratch",
    "rate": 12,
    "latent_size": 24,
    "label_column": "sentiment",
    "editor": "none",
}


def train(args: Namespace) -> None:
    run = {name: getattr(args, name) for name in ("validation", "config", "resume", "overwrite", "started")}
    result = hf_textvae.train(args.data, args.out, **run, **args.options)
    if print_saved(result):
        print_outcome(result, args.out, args.data, args.reading)


def demo(args: Namespace) -> None:
    names = (Path("runs", "demo" if number == 1 else f"demo-{number}") for number in count(1))
    out = args.out or next(name for name in names if args.overwrite or not name.exists())
    reviews = [asdict(review) for review in synthetic.generate(DEMO_TEXTS)]
    options = DEMO_RECIPE | {"minutes": args.minutes or DEMO_RECIPE["minutes"], "device": args.device}
    try:
        result = hf_textvae.train(reviews, out, overwrite=args.overwrite, started=args.started, **options)
    except KeyboardInterrupt:
        raise KeyboardInterrupt from None  # without the advice to resume, which the demo cannot
    corpus = result.report.with_name("reviews.jsonl")
    write_rows(reviews, [], [], "jsonl", corpus, overwrite=True)
    vae = TextVAE.from_pretrained(out, args.device)
    seen = {review["text"] for review in reviews}
    fresh = [review for review in synthetic.generate(200, seed=1) if review.text not in seen]
    unseen = [review.text for review in fresh]
    texts = unseen[:3]
    negative = [review.text for review in fresh if review.sentiment == "negative"][:2]

    def pairs(before: list[str], after: list[str]) -> list[str]:
        return [line for old, new in zip(before, after, strict=True) for line in (old, f"-> {new}")]

    sections = {
        "Samples": vae.sample(5, seed=0),
        "Reconstructions of unseen sentences": pairs(texts, vae.reconstruct(texts)),
        "An interpolation": list(dict.fromkeys(vae.interpolate(texts[0], max(unseen[:20], key=len), steps=12))),
        "Edits, from negative to positive": pairs(negative, vae.edit(negative, "sentiment", to="positive")),
    }
    print(f"The corpus is synthetic: reviews drawn from a built-in grammar. It is in {corpus}.")
    for title, lines in sections.items():
        print("\n  ".join([f"\n{title}", *map(printable, lines)]))
    print()
    if print_saved(result):
        print_outcome(replace(result, examples=[]), str(out))


def fit_attribute(args: Namespace) -> None:
    if not Path(args.model).expanduser().is_dir():
        raise InputError(f"The attribute is saved with the model, so {args.model} must be a local folder.")
    vae = TextVAE.from_pretrained(args.model, args.device)
    table = vae.read(args.data, **{"split": "train"} | args.reading)
    if table.label_column is None:
        raise InputError(f"Name the classes with --label-column, one of: {', '.join(map(repr, table.columns))}.")
    name = args.name or table.label_column
    _check_name_is_free(vae, name, args.overwrite)
    labels = np.array(table.labels())
    if unlabelled := (labels == "").sum():
        say(f"{unlabelled:,} texts have no label under {table.label_column!r}, and are left out.")
    rows = balanced_rows(labels, MAX_LABELLED)
    options = {option: getattr(args, option) for option in ("editor", "minutes", "steps", "seed")}
    report = vae.fit_attribute(name, list(table.values("text", rows)), labels[rows].tolist(), **options)
    _save_attribute(vae, name, Path(args.model).expanduser(), args.overwrite)
    values = vae.attributes[name]
    command = ["textvae", "edit", args.model, "TEXT", f"--attribute={name}", f"--to={values[-1]}"]
    print(printable(f"Saved {name!r} ({', '.join(values[:12])}{', ...' * (len(values) > 12)})."))
    print_attribute(report)
    print(printable(f"Try next: {shlex.join(command)}"))


def _save_attribute(vae: TextVAE, name: str, folder: Path, overwrite: bool) -> None:
    """The weights are not written again, and the attributes that other commands have saved meanwhile are kept."""
    with write_lock(folder):
        with replacing_files(folder) as stage:
            saved, fitted = TextVAE.from_pretrained(folder, "cpu"), Provenance.of(vae.model.config)
            if Provenance.of(saved.model.config).results != fitted.results:
                raise InputError(f"The model in {folder} was replaced while the attribute was fitted. Fit it again.")
            _check_name_is_free(saved, name, overwrite)
            attribute = Attribute.of(vae.model, name)
            attribute.store(saved.model)
            with Provenance.editing(saved.model.config) as provenance:
                provenance.add_data(fitted.personal_data, fitted.data_was_counted)
            write_attachments(vae.model.attached, [str(attribute.file)], stage)
            saved.model.config.save_pretrained(stage)
            del saved  # Windows cannot remove a file that is mapped
        remove_unused_attachments(folder)


def _check_name_is_free(vae: TextVAE, name: str, overwrite: bool) -> None:
    if name in vae.attributes and not overwrite:
        raise InputError(f"The model has an attribute {name!r} already. Pass --overwrite, or another --name.")
