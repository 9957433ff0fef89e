"""Opening a command's MODEL: in torch, or on the runtime if it is an exported folder. Only the first imports torch."""

import sys
from argparse import Namespace
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hf_textvae_runtime
from hf_textvae_runtime import ExportedCaptioner, ExportedVAE, InputError
from hf_textvae_runtime.exported.base import ExportedModel
from hf_textvae_runtime.exported.manifest import is_exported

if TYPE_CHECKING:
    from hf_textvae import Captioner, TextVAE

EXPORTED_COMMANDS = ("sample", "embed", "decode", "reconstruct", "caption")


def runs_exported(args: Namespace) -> bool:
    return hasattr(args, "model") and is_exported(args.model)


def skip_registration() -> None:
    """Let the readers and writers of `hf_textvae` be imported without its `__init__`, which registers torch models.

    Only for a process that ends with its command, since the package then stays without its public names.
    """
    spec = find_spec("hf_textvae")
    assert spec is not None
    sys.modules.setdefault("hf_textvae", module_from_spec(spec))


def check_exported_command(args: Namespace) -> None:
    if args.command not in EXPORTED_COMMANDS:
        raise InputError(f"{args.model} is an exported model, whose commands are {', '.join(EXPORTED_COMMANDS)}.")
    if args.device not in (None, "auto", "cpu"):
        raise InputError("An exported model runs on the CPU. Leave out `device`.")


def holds_word_vectors(args: Namespace) -> bool:
    if runs_exported(args):
        return False
    from hf_textvae.inference.loading import WORD_VECTORS

    return Path(args.model, WORD_VECTORS).expanduser().is_file()


def open_model(args: Namespace) -> Any:
    if runs_exported(args):
        return hf_textvae_runtime.load(args.model)
    from hf_textvae import load

    return load(args.model, args.device)


def open_vae(args: Namespace) -> TextVAE:
    """For the commands that exported models have, it may be an `ExportedVAE`."""
    if runs_exported(args):
        return _open_exported(args, ExportedVAE, "a text VAE")
    from hf_textvae import TextVAE

    return TextVAE.from_pretrained(args.model, args.device)


def open_captioner(args: Namespace) -> Captioner:
    """Or an `ExportedCaptioner`."""
    if runs_exported(args):
        return _open_exported(args, ExportedCaptioner, "a captioner")
    from hf_textvae import Captioner

    return Captioner.from_pretrained(args.model, args.device)


def _open_exported(args: Namespace, kind: type[ExportedModel], description: str) -> Any:
    model = hf_textvae_runtime.load(args.model)
    if not isinstance(model, kind):
        raise InputError(f"{args.model} is {model.manifest.description}, and this needs {description}.")
    return model


def config_of(model: Any) -> Any:
    """Or the manifest, which names what the commands need as a config does."""
    return model.manifest if isinstance(model, ExportedModel) else model.model.config


def trained_columns(model: Any) -> dict[str, str]:
    if isinstance(model, ExportedModel):
        return model.manifest.columns
    from hf_textvae.modeling.summary import TrainingSummary

    return TrainingSummary.of(model.model.config).columns
