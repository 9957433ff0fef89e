"""The commands that judge and publish a model: `evaluate`, `report` and `push`."""

import json
from argparse import Namespace
from typing import Any

import numpy as np

import hf_textvae
from hf_textvae import LanguageModel
from hf_textvae.data.holdout import loose_hashes
from hf_textvae.progress import say
from hf_textvae.publishing.card import add_results, card_to_add_to, disclosure

from .printing import print_figures

DRY_RUN_SAMPLES = 500


def _options(args: Namespace) -> dict[str, Any]:
    return {
        "samples": args.samples,
        "num_beams": args.num_beams,
        "seed": args.seed,
        "cache_dir": args.cache_dir,
        "baselines": args.baselines,
        "baseline_data": args.baseline_data,
        **args.reading,
    }


def evaluate(args: Namespace) -> int:
    card = None if args.add_to_card is None else card_to_add_to(args.model, args.add_to_card)
    figures = hf_textvae.evaluate(args.model, args.data, **_options(args))
    if args.json:
        print(json.dumps(figures, indent=2))
    else:
        print(f"Protocol: {figures['protocol']}\n")
        print_figures(figures, args.model)
    if card:
        add_results(card, args.add_to_card, figures)
    return int(args.fail_unless_healthy and figures["verdict"] != "healthy")


def report(args: Namespace) -> None:
    figures = hf_textvae.load(args.model).report(args.data, args.out, overwrite=args.overwrite, **_options(args))
    say(f"Wrote {args.out}. Verdict: {figures['verdict']}.")


def push(args: Namespace) -> None:
    model = hf_textvae.load(args.model)
    if not args.dry_run:
        print(model.push_to_hub(args.repo, private=not args.public, revision=args.revision, tag=args.tag))
        say(disclosure(model.model))
        return
    print(f"A push would send these to {args.repo}, a {'public' if args.public else 'private'} repository:")
    for name, size in model.files_to_push().items():
        print(f"  {name:<42}{size:>14,} bytes")
    seen = model.training_hashes()
    if not isinstance(model, LanguageModel):
        print("A captioner writes nothing without a source, so no samples were checked for copies of training texts.")
    elif seen is None:
        print("The model's run/ folder is not here, so samples could not be checked for copies of training texts.")
    else:
        copies = np.isin(loose_hashes(model.sample(DRY_RUN_SAMPLES, seed=0)), seen).sum()
        print(f"{copies} of {DRY_RUN_SAMPLES} samples copy a training text.")
    print(f"{disclosure(model.model)} Nothing was sent.")
