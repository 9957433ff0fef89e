"""The commands that print a list of texts: `sample`, `interpolate`, `analogy`, `walk` and `decode`."""

import tokenize
import zipfile
from argparse import Namespace
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from hf_textvae.data.writing import output_format, write_rows
from hf_textvae_runtime import InputError
from hf_textvae_runtime.caption_methods import CaptionMethods

from .opening import open_model, open_vae, runs_exported


def _write(args: Namespace, make: Callable[[], Iterable[str]]) -> None:
    def rows() -> Iterable[dict[str, str]]:  # lazy, so that a file in the way is noticed before any work
        yield from ({"text": text} for text in make())

    write_rows(rows(), ["text"], ["text"], output_format(args.out, args.format), args.out, args.overwrite)


def sample(args: Namespace) -> None:
    options = {"seed": args.seed, "temperature": args.temperature}
    if args.label or args.attribute or args.all_labels:
        return _sample_by_label(args, options)
    model = open_model(args)
    if isinstance(model, CaptionMethods):
        raise InputError(f"{args.model} is a captioner, which writes from a source. Use `textvae caption`.")
    _write(args, lambda: model.sample(args.n, **options))


def _sample_by_label(args: Namespace, options: dict[str, Any]) -> None:
    if runs_exported(args):
        raise InputError("An exported model has no attributes. Sample by label from the model that it was made from.")
    from hf_textvae.inference.latent.attributes import Attribute  # which needs torch

    def rows() -> Iterable[dict[str, str]]:
        vae = open_vae(args)
        labels = args.label or Attribute.of(vae.model, args.attribute).values
        yield from vae.sample(args.n, label=labels, attribute=args.attribute, **options).to_dict("records")

    plain = ["text"] if len(args.label or ()) == 1 else ["label", "text"]
    write_rows(rows(), ["text", "label"], plain, output_format(args.out, args.format), args.out, args.overwrite)


def interpolate(args: Namespace) -> None:
    _write(
        args,
        lambda: open_vae(args).interpolate(args.texts[0], args.texts[1], args.steps, spherical=not args.linear),
    )


def analogy(args: Namespace) -> None:
    _write(args, lambda: [open_vae(args).analogy(*args.texts)])


def walk(args: Namespace) -> None:
    _write(
        args,
        lambda: open_vae(args).walk(args.text, args.dimension, steps=args.steps, span=args.span),
    )


def decode(args: Namespace) -> None:
    try:
        latents = np.array(np.load(args.latents, mmap_mode="r"))  # mapped first: a damaged header may claim any size
    except (ValueError, EOFError, zipfile.BadZipFile, tokenize.TokenError) as error:
        raise InputError(
            f"{args.latents} is not a NumPy array of numbers. Make it with `textvae embed --out FILE.npy`."
        ) from error
    _write(args, lambda: open_vae(args).decode(latents, num_beams=args.num_beams))
