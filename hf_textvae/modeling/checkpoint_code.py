"""The one file of code that a checkpoint carries, so that it runs where hf_textvae is not installed."""

import ast
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec, resolve_name
from itertools import pairwise
from pathlib import Path

from .auto import AUTO_CLASSES, MODULE

RUNTIME_PACKAGE = "hf_textvae_runtime"  # which has the search


def checkpoint_code(model_type: str) -> str:
    here = Path(__file__)
    return here.read_text("utf-8") if here.stem == MODULE else _gathered_code(model_type)


@cache
def _gathered_code(model_type: str) -> str:
    """The statements, here and in the runtime, that the type's classes need. So no two modules may define one name."""
    modules, wanted = zip(*(path.split(".") for path in AUTO_CLASSES[model_type]), strict=True)
    statements = list(_statements([f"{__package__}.{module}" for module in ("versions", *modules)], set()))
    needed, count = {*wanted, "TRANSFORMERS_VERSIONS"}, 0
    while len(needed) > count:
        count = len(needed)
        for defined, used, _ in statements:
            needed |= used if defined & needed else set()
    kept = dict.fromkeys(source for defined, _, source in statements if defined & needed)
    return "# Generated from hf_textvae.modeling when the model was saved. Apache-2.0.\n" + "".join(kept)


def _statements(modules: Iterable[str], seen: set[str]) -> Iterator[tuple[set[str], set[str], str]]:
    """Each with the names that it defines and uses. A module comes after those that it imports."""
    for module in modules:
        if module in seen:
            continue
        seen.add(module)
        spec = find_spec(module)
        assert spec is not None and spec.origin is not None
        source = Path(spec.origin).read_text("utf-8")
        lines, (docstring, *nodes) = source.splitlines(keepends=True), ast.parse(source).body
        yield from _statements(filter(None, (_own_module(node, spec.parent) for node in nodes)), seen)
        for before, node in pairwise([docstring, *nodes]):
            text = "".join(lines[before.end_lineno : node.end_lineno])  # with the comments above it
            if not _own_module(node, spec.parent):
                used = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
                yield _defined_names(node), used, text


def _own_module(node: ast.stmt, package: str | None) -> str | None:
    """The module of ours that the statement imports from, if any."""
    if isinstance(node, ast.ImportFrom) and (node.level or str(node.module).startswith(RUNTIME_PACKAGE)):
        return resolve_name("." * node.level + str(node.module), package)
    return None


def _defined_names(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.If):  # imports for the type checker, which nothing needs
        return set()
    imported = {part.asname or part.name for part in ast.walk(node) if isinstance(part, ast.alias)}
    return imported | {
        part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)
    }
