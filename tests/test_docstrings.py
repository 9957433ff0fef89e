"""Runs the examples in the docstrings, and holds docs/api.md to them."""

import doctest
import inspect
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hf_textvae
import hf_textvae_runtime
from docs import build_api
from hf_textvae import baselines
from hf_textvae.baselines.word_fitting import has_gensim
from tests.test_docs import workplace  # noqa: F401

DOCUMENTED = {name: function for functions in build_api.FUNCTIONS.values() for name, function in functions.items()} | {
    f"{owner.__name__}.{name}": member
    for owner in build_api.CLASSES
    for name, member in build_api.members(owner).items()
}
EXAMPLES = {name: member.__doc__ for name, member in DOCUMENTED.items() if ">>>" in member.__doc__}
EXPORTED = {name: getattr(package, name) for package in (hf_textvae, baselines) for name in package.__all__}


@pytest.fixture(scope="module")
def arrays_folder(tmp_path_factory):
    return baselines.train_autoencoder(np.eye(8), tmp_path_factory.mktemp("arrays"), latent_size=3, steps=10).out


@pytest.fixture
def names(workplace, lm_folder, arrays_folder):  # noqa: F811
    """What the examples take for granted. Each gets its own, since some change the model."""
    shutil.copytree(arrays_folder, "runs/arrays")
    folders = {"vae": "runs/reviews", "lm": lm_folder, "translator": "runs/de-en", "autoencoder": "runs/arrays"}
    return {
        **EXPORTED,
        **{name: hf_textvae.load(folder) for name, folder in folders.items()},
        "vectors": baselines.WordVectors.from_pretrained("runs/reviews"),
        "rows": pd.read_csv("reviews.csv"),
        "np": np,
        "Path": Path,
    }


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_runs(name, names, request):
    if name == "train_word2vec" and not has_gensim():
        pytest.skip("gensim has no wheel for this Python")
    if "export" in EXAMPLES[name]:
        shutil.copytree(request.getfixturevalue("exported_vae_folder"), "runs/reviews-onnx")
        names |= {"hf_textvae_runtime": hf_textvae_runtime, "exported": hf_textvae_runtime.load("runs/reviews-onnx")}
    example, report = doctest.DocTestParser().get_doctest(EXAMPLES[name], names, name, None, 0), []
    result = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    assert result.attempted and not result.failed, "".join(report)


def test_no_example_is_left_out():
    sources = [path for package in build_api.PAGE.parents[1].glob("hf_textvae*") for path in package.rglob("*.py")]
    assert sum(path.read_text("utf-8").count(">>> ") for path in sources) == "".join(EXAMPLES.values()).count(">>> ")


def test_every_exported_function_and_wrapper_is_in_the_reference():
    listed = [*DOCUMENTED.values(), *build_api.CLASSES]
    wanted = [item for item in EXPORTED.values() if item.__module__.split(".")[1] in ("api", "baselines")]
    assert not [item for item in wanted if item not in listed]


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_documented_arguments_are_the_real_ones(name):
    rows = re.findall(r"^    (\w+(?:, \w+)*): ", inspect.cleandoc(EXAMPLES[name]), re.MULTILINE)
    documented = {argument for row in rows for argument in row.split(", ")}
    assert documented == set(inspect.signature(DOCUMENTED[name]).parameters) - {"self"}


def test_the_reference_is_up_to_date():
    assert build_api.PAGE.read_text("utf-8") == build_api.render(), "Run `make docs`."
