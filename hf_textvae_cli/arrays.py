"""The usual commands, when their model is an autoencoder for arrays."""

import json
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np

from hf_textvae import Autoencoder, InputError
from hf_textvae.data.writing import new_file
from hf_textvae.progress import say

from .printing import print_array_figures


def _transform(args: Namespace, files: list[Any], work: Callable[[Autoencoder, Any], np.ndarray]) -> None:
    if args.out is None or args.out.suffix != ".npy":
        raise InputError("An autoencoder writes arrays. Give --out a name that ends in .npy.")
    with new_file(args.out, args.overwrite, "wb") as file:
        model = Autoencoder.from_pretrained(args.model, args.device)
        np.save(file, np.concatenate([work(model, data) for data in files]))


def embed(args: Namespace) -> None:
    _transform(args, args.inputs, Autoencoder.embed)


def reconstruct(args: Namespace) -> None:
    _transform(args, args.inputs, Autoencoder.reconstruct)


def decode(args: Namespace) -> None:
    _transform(args, [args.latents], Autoencoder.decode)


def evaluate(args: Namespace) -> None:
    if args.add_to_card is not None or args.fail_unless_healthy:
        raise InputError(
            "An autoencoder has no card and no verdict. Leave out --add-to-card and --fail-unless-healthy."
        )
    figures = Autoencoder.from_pretrained(args.model, args.device).evaluate(args.data)
    if args.json:
        print(json.dumps(figures, indent=2))
    else:
        print_array_figures(figures)


def report(args: Namespace) -> None:
    figures = Autoencoder.from_pretrained(args.model, args.device).report(args.data, args.out, overwrite=args.overwrite)
    say(f"Wrote {args.out}. {figures['comparison']}")
