"""The commands that make or change a model: `train`, `demo` and `fit-attribute`."""

import os
import shlex
import tempfile
from argparse import Namespace
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import hf_textvae
from hf_textvae import InputError, TextVAE
from hf_textvae.data import grammar
from hf_textvae.data.holdout import sample_rows
from hf_textvae.data.writing import write_rows
from hf_textvae.progress import printable

from .printing import print_figures

OPTIONS = (
    "task",
    "minutes",
    "epochs",
    "steps",
    "rate",
    "encoder",
    "decoder",
    "encoder_tuning",
    "decoder_tuning",
    "init",
    "cache_dir",
    "license",
    "language",
    "seed",
    "validation",
    "config",
    "resume",
    "overwrite",
    "started",
)
DEMO_TEXTS = 30_000
DEMO_RECIPE: dict[str, Any] = {"minutes": 2, "rate": 12, "latent_size": 24, "label_column": "sentiment"}
MOST_LABELLED = 50_000


def train(args: Namespace) -> None:
    for name in {"quiet", "data", "started"} & set(args.more):
        raise InputError(f"There is no option --{name}.")
    options = {name: getattr(args, name) for name in OPTIONS} | args.reading | args.more
    result = hf_textvae.train(args.data, args.out, **options)
    if result.figures:
        print(f"Saved the model in {result.out} and a report in {result.report}. On held-out texts:\n")
        print_figures(result.figures, args.out, args.data, args.reading)


def demo(args: Namespace) -> None:
    names = (Path("runs", "demo" if number == 1 else f"demo-{number}") for number in count(1))
    out = args.out or next(name for name in names if args.overwrite or not name.exists())
    reviews = [asdict(review) for review in grammar.generate(DEMO_TEXTS)]
    options = DEMO_RECIPE | {"minutes": args.minutes or DEMO_RECIPE["minutes"]}
    try:
        result = hf_textvae.train(reviews, out, overwrite=args.overwrite, started=args.started, **options)
    except KeyboardInterrupt:
        raise KeyboardInterrupt from None  # without the advice to resume, which the demo cannot
    corpus = result.report.with_name("reviews.jsonl")
    write_rows(reviews, [], [], "jsonl", corpus, overwrite=True)
    vae = TextVAE.from_pretrained(out)
    seen = {review["text"] for review in reviews}
    fresh = [review for review in grammar.generate(200, seed=1) if review.text not in seen]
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
    print(f"\nSaved the model in {result.out} and a report in {result.report}. On held-out texts:\n")
    print_figures(result.figures, str(out))


def fit_attribute(args: Namespace) -> None:
    if not Path(args.model).is_dir():
        raise InputError(f"The attribute is saved with the model, so {args.model} must be a local folder.")
    vae = TextVAE.from_pretrained(args.model)
    table = vae.read(args.data, "train", **args.reading)
    if table.label_column is None:
        raise InputError(f"Name the classes with --label-column, one of: {', '.join(map(repr, table.columns))}.")
    name = args.name or table.label_column
    if name in vae.attributes and not args.overwrite:
        raise InputError(f"The model has an attribute {name!r} already. Pass --overwrite, or another --name.")
    rows = sample_rows(len(table), MOST_LABELLED)
    labelled = [
        (text, label)
        for text, label in zip(table.values("text", rows), table.values("label", rows), strict=True)
        if label
    ]
    report = vae.fit_attribute(name, [text for text, _ in labelled], [label for _, label in labelled])
    with tempfile.TemporaryDirectory(dir=args.model) as stage:  # the config is replaced whole or not at all
        vae.model.config.save_pretrained(stage)
        os.replace(Path(stage, "config.json"), Path(args.model, "config.json"))
    command = ["textvae", "edit", args.model, "TEXT", f"--attribute={name}", f"--to={vae.attributes[name][-1]}"]
    print(
        printable(f"Saved {name!r} ({', '.join(vae.attributes[name])}), fitted on {report['fitted_texts']:,} texts."),
        f"On {report['held_out_texts']} held-out texts its probe is right on {report['probe_accuracy']:.0%}; "
        "by that probe "
        f"{report['edit_success']:.0%} of edits succeed, and they keep {report['wording_kept']:.0%} of the wording.",
        printable(f"Try next: {shlex.join(command)}"),
        sep="\n",
    )
