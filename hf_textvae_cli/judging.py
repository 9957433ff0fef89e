"""The commands that judge and publish a model: `evaluate`, `report` and `push`."""

import json
from argparse import Namespace
from typing import Any

import hf_textvae
from hf_textvae import LanguageModel
from hf_textvae.api.base import TrainedModel
from hf_textvae.modeling.hub import check_push, leak_risks
from hf_textvae.progress import say
from hf_textvae.publishing.model_card import CardToExtend, disclosure

from .printing import print_figures, print_jobs, print_verdict

DRY_RUN_SAMPLES = 500


def _options(args: Namespace) -> dict[str, Any]:
    return {
        "samples": args.samples,
        "num_beams": args.num_beams,
        "seed": args.seed,
        "cache_dir": args.cache_dir,
        "baselines": args.baselines,
        "baseline_data": args.baseline_data,
        "keep_training_texts": args.keep_training_texts,
        **args.reading,
    }


def evaluate(args: Namespace) -> int:
    card = None if args.add_to_card is None else CardToExtend(args.model, args.add_to_card)
    figures = hf_textvae.evaluate(args.model, args.data, device=args.device, **_options(args))
    if args.json:
        print(json.dumps(figures, indent=2))
    else:
        print(f"Protocol: {figures['protocol']}\n")
        print_figures(figures)
        print_jobs(figures)
        print_verdict(figures, args.model)
    if card:
        card.add(figures)
    return int(args.fail_unless_healthy and figures["verdict"] != "healthy")


def report(args: Namespace) -> None:
    figures = hf_textvae.load(args.model, args.device).report(
        args.data, args.out, overwrite=args.overwrite, **_options(args)
    )
    say(f"Wrote {args.out}. Verdict: {figures['verdict']}.")


def push(args: Namespace) -> None:
    model = hf_textvae.load(args.model, args.device)
    if not args.dry_run:
        options = {"revision": args.revision, "tag": args.tag, "allow_leaks": args.allow_leaks}
        print(model.push_to_hub(args.repo, private=not args.public, **options))
        say(disclosure(model.model))
        return
    check_push(model.model, args.repo, args.public, args.allow_leaks, args.revision, args.tag)
    print(f"A push would send these to {args.repo}, a {'public' if args.public else 'private'} repository:")
    for name, size in model.files_to_push().items():
        print(f"  {name:<42}{size:>14,} bytes")
    print(_copies(model), *leak_risks(model.model), f"{disclosure(model.model)} Nothing was sent.", sep="\n")


def _copies(model: TrainedModel) -> str:
    if not isinstance(model, LanguageModel):
        return "A captioner writes nothing without a source, so no samples were checked for copies of training texts."
    known = model.training_hashes()
    copies = known.contain(model.sample(DRY_RUN_SAMPLES, seed=0)).sum() if len(known) else 0
    if known.are_complete:
        return f"{copies} of {DRY_RUN_SAMPLES} samples copy a training text."
    if copies:
        return f"At least {copies} of {DRY_RUN_SAMPLES} samples copy a training text; not all of those are known here."
    return "Not all of its training texts are known here, so samples could not be checked for copies of them."
