"""A checkpoint's other files, and above all its card, whose figures hold for only one set of weights."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import RemoteEntryNotFoundError

from .attachments import remove_unused_attachments
from .errors import PushError
from .folders import CONFIG, files_in, replacing_files, write_lock
from .provenance import has_same_results, short_digest

if TYPE_CHECKING:
    from .base import NativeModel

CARD = "README.md"
CARD_MODEL_ID = "OWNER/NAME"  # stands in the card's snippets until the model has an address
NO_FIGURES = "`textvae train` has not measured these weights, so they carry no verdict."

WEIGHT_FILE = re.compile(r"model(-\d{5}-of-\d{5})?\.safetensors(\.index\.json)?")
_MODEL_INDEX = re.compile(rb"^model-index:\r?\n(?:(?:- | ).*\n|\r?\n)*", re.MULTILINE)
_RESULT_SECTIONS = re.compile(
    rb"^## (?:Verdict: .*|Results|Results on .*|Training)\r?\n(?:(?!## ).*(?:\n|\Z))*", re.MULTILINE
)


def checkpoint_file(model: "NativeModel", name: str) -> str | None:
    """A file of the checkpoint that the model was loaded from."""
    origin = model.name_or_path
    if not origin:
        return None
    if os.path.isdir(origin):
        path = os.path.join(origin, model.hub_origin.get("subfolder", ""), name)
        return path if os.path.isfile(path) else None
    if os.path.isabs(origin):  # a folder that is gone
        return None
    try:
        return str(hf_hub_download(origin, name, **model.hub_origin))
    except RemoteEntryNotFoundError:
        return None
    except Exception as error:  # going on without it could replace an edited card
        raise PushError(f"{name} could not be fetched from {origin}, where the model came from: {error}") from error


@contextmanager
def replacing_model(folder: Path, model: "NativeModel") -> Iterator[Path]:
    """As `replacing_files`. Then no file of an earlier model passes for this one's."""
    with write_lock(folder):
        with replacing_files(folder) as stage:
            yield stage
            written, report = files_in(stage), folder / "run" / "report.html"
            is_other = CONFIG in written and not has_same_results(model.config, folder / CONFIG)
        for name in {*filter(WEIGHT_FILE.fullmatch, os.listdir(folder))} - {*written} if CONFIG in written else ():
            (folder / name).unlink()  # sharded before and not now, or now
        remove_unused_attachments(folder)
        if is_other and report.is_file():  # not deleted, since it may have been edited
            report.replace(report.with_stem(f"earlier-weights-{short_digest(report.read_bytes())}"))


def without_results(card: bytes) -> bytes:
    """The rest may have been edited, and is kept."""
    notices = iter([f"## Results\n\n{NO_FIGURES}\n\n".encode()])
    return _RESULT_SECTIONS.sub(lambda _: next(notices, b""), _MODEL_INDEX.sub(b"", card))


def is_our_card(card: bytes) -> bool:
    return b"hf_textvae" in card


def inherited_card(model: "NativeModel") -> bytes | None:
    """That of the checkpoint which the model was loaded from."""
    model.drop_stale_results()
    if (path := checkpoint_file(model, CARD)) is None:
        return None
    card = Path(path).read_bytes()
    return card if has_same_results(model.config, checkpoint_file(model, CONFIG)) else without_results(card)
