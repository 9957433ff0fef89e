"""The `export` command."""

from argparse import Namespace

import hf_textvae
from hf_textvae import InputError
from hf_textvae.api.base import TrainedModel
from hf_textvae.progress import say


def export(args: Namespace) -> None:
    model = hf_textvae.load(args.model, "cpu")
    if not isinstance(model, TrainedModel):
        raise InputError(f"{args.model} writes no text, so it has nothing to export.")
    difference = model.export(args.out, int8=args.int8, overwrite=args.overwrite)
    megabytes = sum(file.stat().st_size for file in args.out.expanduser().iterdir()) / 1e6
    say(f"Wrote {args.out} ({megabytes:,.1f} MB). Its results differ from torch's by up to {100 * difference:.2g}%.")
