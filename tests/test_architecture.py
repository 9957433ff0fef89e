"""Rules about the source itself."""

import ast
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    "modeling",
    "progress",
    "data",
    "inference",
    "exporting",
    "evaluation",
    "publishing",
    "training",
    "baselines",
    "api",
]
MODULES = sorted(path for path in (ROOT / "hf_textvae").rglob("*.py") if path != ROOT / "hf_textvae" / "__init__.py")


def imported_modules(path):
    package = ".".join(path.parent.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    below = [f"hf_textvae.{name}" for name in LAYERS[: LAYERS.index(layer) + 1]]
    modules = [path for path in MODULES if path.relative_to(ROOT).parts[1].removesuffix(".py") == layer]
    ours = {
        name
        for path in modules
        for name in imported_modules(path)
        if name.split(".")[0] in ("hf_textvae", "hf_textvae_cli")
    }
    assert modules and not [name for name in ours if ".".join(name.split(".")[:2]) not in below]


def test_the_runtime_stands_alone():
    imported = {name for path in (ROOT / "hf_textvae_runtime").rglob("*.py") for name in imported_modules(path)}
    packages = {name.split(".")[0] for name in imported} - sys.stdlib_module_names - {"hf_textvae_runtime"}
    assert packages == {"numpy", "onnxruntime", "PIL", "pillow_heif", "regex", "tokenizers", "xxhash"}


def test_every_module_is_in_a_layer():
    assert {path.relative_to(ROOT).parts[1].removesuffix(".py") for path in MODULES} == set(LAYERS)
