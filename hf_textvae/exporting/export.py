"""The outline of an export: refuse what cannot be, write the files aside, check them, and move them into place."""

import copy
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import torch

import hf_textvae_runtime
from hf_textvae_runtime.exported.loading import require_packages
from hf_textvae_runtime.exported.manifest import MANIFEST, MODEL_CONFIG, Manifest, file_digest

from ..modeling.configuration import DecoderConfig, TextEncoderConfig
from ..modeling.errors import InputError
from ..modeling.folders import WRITE_LOCK, WRITING, files_in, finish_interrupted_write, replacing_files
from ..modeling.processing import Processor
from ..modeling.steppers import AttentionStepper
from ..modeling.text_model import TextModel
from ..progress import Progress, quietly
from .checks import largest_difference
from .contents import Contents, contents_of
from .conversion import quantise, write_graph

TOLERANCES = {"float32": 2e-3, "int8": 0.3}  # of `largest_difference`


def export_model(
    model: TextModel, processor: Processor, folder: str | os.PathLike[str], int8: bool, overwrite: bool, warning: str
) -> float:
    """Returns how far the graphs are from torch. `warning` is for whoever embeds with them."""
    _check_parts(model)
    require_packages("onnx", "onnxruntime", "onnxscript")
    out = Path(folder).expanduser()
    earlier_files = _replaceable_files(out, overwrite)
    model.drop_stale_results()
    model = _on_the_cpu(model)
    with torch.no_grad():
        contents = contents_of(model, processor)
    contents.manifest.warning = warning
    with _removed_if_left_empty(out), replacing_files(out) as stage:
        _write(contents, model, stage)
        difference = _checked(contents.manifest, stage, model, processor)
        if int8:  # after the exact check, which a looser one could not stand in for
            for name in (name for name, graph in contents.graphs.items() if graph.may_be_quantised):
                quantise(stage / f"{name}.onnx")
            contents.manifest.precision = "int8"
            difference = _checked(contents.manifest, stage, model, processor)
    for name in earlier_files - contents.manifest.files.keys():
        (out / name).unlink(missing_ok=True)
    return difference


def _check_parts(model: TextModel) -> None:
    decoder, encoder = model.get_decoder().config, getattr(model.config, "encoder", None)
    if not isinstance(decoder, DecoderConfig):
        obstacle = f"a decoder of the kind {decoder.model_type}"
    elif decoder.mixer != "attention":
        obstacle = f"the {decoder.mixer} mixer"
    elif decoder.window:
        obstacle = f"a window of {decoder.window} tokens"
    elif isinstance(encoder, TextEncoderConfig) and encoder.mixer != "attention":
        obstacle = f"the {encoder.mixer} mixer in its encoder"
    else:
        return
    raise InputError(
        f"Only a model with full attention and a native decoder can be exported, and this one has {obstacle}. "
        "Run it in torch."
    )


def _on_the_cpu(model: TextModel) -> TextModel:
    """In float32 and in eval mode. The caller's model stays as it is."""
    if model.device.type != "cpu" or model.dtype != torch.float32 or model.training:
        model = copy.deepcopy(model).to("cpu", torch.float32).eval()
    if model.backend.stepper() is not AttentionStepper:
        raise InputError("A graph would leave out this decoder's hooks or adapters. Remove or merge them first.")
    return model


def _replaceable_files(out: Path, overwrite: bool) -> set[str]:
    """Those of an earlier export. No other file is ever replaced."""
    finish_interrupted_write(out)
    present = {path.name for path in out.iterdir()} - {WRITE_LOCK, WRITING, ".DS_Store"} if out.is_dir() else set()
    if not present:
        return set()
    if MANIFEST not in present or MODEL_CONFIG in present:
        raise InputError(f"{out} holds other files, and an export needs a folder of its own. Name a new one.")
    if not overwrite:
        raise InputError(f"{out} holds an exported model. Pass `overwrite=True` to replace it, or name a new folder.")
    return present & Manifest.read(out).files.keys()


@contextmanager
def _removed_if_left_empty(folder: Path) -> Iterator[None]:
    is_new = not folder.exists()
    try:
        yield
    finally:
        with suppress(OSError):
            if is_new:
                folder.rmdir()


def _write(contents: Contents, model: TextModel, stage: Path) -> None:
    for name, tokenizer in contents.tokenizers.items():
        (stage / f"{name}.json").write_text(tokenizer.to_str(), "utf-8")
    for name, arrays in contents.arrays.items():
        np.savez(stage / f"{name}.npz", allow_pickle=False, **arrays)
    with Progress("Exporting", len(contents.graphs)) as progress:
        for name, graph in contents.graphs.items():
            with _explained(f"its {name.replace('_', ' ')} cannot be traced"):
                write_graph(model, graph, stage / f"{name}.onnx")
            progress.advance(1)


def _checked(manifest: Manifest, stage: Path, model: TextModel, processor: Processor) -> float:
    """Seals the files with their manifest, and runs them as a user would."""
    manifest.files = {name: file_digest(stage / name) for name in files_in(stage) if name != MANIFEST}
    manifest.write(stage)
    with _explained("its graphs do not run"), quietly(), warnings.catch_warnings(action="ignore"):
        difference = largest_difference(hf_textvae_runtime.load(stage), model, processor)
    if not difference <= TOLERANCES[manifest.precision]:
        advice = "Leave out `int8`." if manifest.precision == "int8" else "Run it in torch."
        raise InputError(
            f"This model cannot be exported: in {manifest.precision}, its graphs differ from torch by "
            f"{difference:.1%}. {advice}"
        )
    return difference


@contextmanager
def _explained(problem: str) -> Iterator[None]:
    """An encoder from elsewhere can fail in any way, in any of three libraries."""
    try:
        yield
    except InputError, MemoryError, OSError:
        raise
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
        raise InputError(f"This model cannot be exported: {problem} ({cause}). Run it in torch.") from error
