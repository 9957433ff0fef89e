"""Writes docs/api.md from the docstrings. Run it with `make docs`."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import fields
from itertools import takewhile
from pathlib import Path
from typing import Any

import hf_textvae_runtime
from hf_textvae import Autoencoder, Captioner, InputError, LanguageModel, PushError, TextVAE, evaluate, load, train
from hf_textvae.api.base import TrainedModel
from hf_textvae.baselines import WordVectors, build_ngram, fit_lsa, train_autoencoder, train_word2vec
from hf_textvae.inference.decoding import Candidate
from hf_textvae.inference.editing.search import Edit
from hf_textvae.inference.latent.augmenting import Neighbour
from hf_textvae.inference.latent.clustering import Clusters
from hf_textvae.inference.latent.outliers import Outlier
from hf_textvae.inference.latent.searching import Match
from hf_textvae.training.train import TrainingResult
from hf_textvae_runtime import ExportedLanguageModel, ExportedVAE

PAGE = Path(__file__).with_name("api.md")
LINE_LENGTH = 100

FUNCTIONS = {
    "Functions": {function.__name__: function for function in (train, load, evaluate)},
    "Baselines": {
        function.__name__: function for function in (build_ngram, train_word2vec, fit_lsa, train_autoencoder)
    },
    "Runtime": {"hf_textvae_runtime.load": hf_textvae_runtime.load},
}
CLASSES = [
    TrainedModel,
    LanguageModel,
    TextVAE,
    Captioner,
    Autoencoder,
    WordVectors,
    ExportedLanguageModel,
    ExportedVAE,
]
RESULTS = [TrainingResult, Candidate, Match, Clusters, Neighbour, Edit, Outlier]
ERRORS = [InputError, PushError]

INTRODUCTION = """\
<!-- Made from the docstrings by docs/build_api.py. Change those, and run `make docs`. -->

# API reference

The baselines and `WordVectors` are imported from `hf_textvae.baselines`, and [exported models](export.md) from
`hf_textvae_runtime`; the other functions, the models and the errors from `hf_textvae`.
[Training](training.md#options) lists the options of `train`, and [In Transformers](transformers.md)
covers the model, config and processor classes.

The tests run every example. In them, `vae`, `lm`, `translator` (digits to German words), `autoencoder` (8 numbers to a
code of 3) and `vectors` are small trained models, and `rows` is a pandas frame of reviews.
`exported` is `vae`, exported."""


def members(owner: type) -> dict[str, Any]:
    """The public methods and properties that it documents, less those of its bases that have their own section."""
    layers = [owner, *takewhile(lambda base: base not in (*CLASSES, object), owner.__mro__[1:])]
    found = {name: getattr(owner, name) for layer in layers[::-1] for name in vars(layer) if not name.startswith("_")}
    return {
        name: member
        for name, member in found.items()
        if (inspect.isroutine(member) or isinstance(member, property)) and member.__doc__
    }


def type_name(annotation: Any) -> str:
    """Without its module, and the same on every version of Python."""
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return re.sub(r"\b(?:\w+\.)+(?=\w)", "", text)


def signature(name: str, member: Any) -> str:
    if isinstance(member, property):
        return f"{name}: {type_name(inspect.signature(member.fget).return_annotation)}"
    found = inspect.signature(member)
    plain = [item.replace(annotation=item.empty) for item in found.parameters.values() if item.name != "self"]
    text = f"{name}{inspect.Signature(plain)} -> {type_name(found.return_annotation)}"
    return textwrap.fill(text, LINE_LENGTH, subsequent_indent="    ")


def prose(text: str) -> str:
    """Markdown would take [texts, latent] for a link."""
    return re.sub(r"\[[^\]]*\]", r"`\g<0>`", text.strip())


def entry(name: str, member: Any) -> Iterator[str]:
    summary, *rest = re.split(r"^(Args|Example):\n", inspect.cleandoc(member.__doc__), flags=re.MULTILINE)
    sections = {title: textwrap.dedent(body).strip() for title, body in zip(rest[::2], rest[1::2], strict=True)}
    yield f"### `{name}`"
    yield f"```text\n{signature(name.split('.')[-1], member)}\n```"
    yield prose(summary)
    if "Args" in sections:
        rows = (" ".join(row.split()).split(": ", 1) for row in re.split(r"\n(?! )", sections["Args"]))
        yield "\n".join(f"- `{names.replace(', ', '`, `')}`: {prose(meaning)}" for names, meaning in rows)
    if "Example" in sections:
        yield f"```text\n{sections['Example']}\n```"


def own_summary(owner: type) -> str:
    """A dataclass or a named tuple without a docstring is given its signature as one."""
    text = owner.__doc__ or ""
    return "" if text.startswith(f"{owner.__name__}(") else prose(" ".join(text.split()))


def paragraphs() -> Iterator[str]:
    yield INTRODUCTION
    titles = [*FUNCTIONS, *(owner.__name__ for owner in CLASSES), "Results", "Errors"]
    yield " · ".join(f"[{title}](#{title.lower()})" for title in titles)
    for title, functions in FUNCTIONS.items():
        yield f"## {title}"
        for name, function in functions.items():
            yield from entry(name, function)
    for owner in CLASSES:
        yield f"## {owner.__name__}"
        bases = [f"[`{base.__name__}`](#{base.__name__.lower()})" for base in owner.__mro__[1:] if base in CLASSES]
        yield own_summary(owner) + f" It also has the methods of {' and '.join(bases)}." * bool(bases)
        for name, member in members(owner).items():
            yield from entry(f"{owner.__name__}.{name}", member)
    yield "## Results"
    rows = ["| Type | Fields | Notes |", "| --- | --- | --- |"]
    for result in RESULTS:
        names = getattr(result, "_fields", None) or [item.name for item in fields(result)]
        rows.append(f"| `{result.__name__}` | `{'`, `'.join(names)}` | {own_summary(result)} |")
    yield "\n".join(rows)
    yield "## Errors"
    yield "\n".join(f"- `{error.__name__}` (`{error.__base__.__name__}`): {own_summary(error)}" for error in ERRORS)


def render() -> str:
    return "\n\n".join(paragraphs()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8", newline="\n")
