"""Runs every code block of the README and the docs, with training cut to a few steps."""

import csv
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from hf_textvae.baselines import autoencoder
from hf_textvae.baselines.word_fitting import has_gensim
from hf_textvae.training import arguments as training_arguments
from hf_textvae.training import image_encoders, sentence_encoders
from hf_textvae_cli.training import DEMO_RECIPE
from hf_textvae_options import TRAINING_OPTIONS
from tests.helpers import draw_scenes, reviews, texts, write_jsonl, write_lines
from tests.training.choosing import arguments

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


STAND_INS = {
    "sentence-transformers/all-MiniLM-L6-v2": "bert",
    "distilbert/distilgpt2": "gpt2",
    "google-t5/t5-small": "t5",
}


@pytest.fixture
def workplace(tmp_path, monkeypatch, hub, tiny, real_default, meaning_folder, captioner_folder, translator_folder):
    """The files and models that the pages speak of."""
    monkeypatch.chdir(tmp_path)
    for name, folder in (("reviews", meaning_folder), ("photos", captioner_folder), ("de-en", translator_folder)):
        shutil.copytree(folder, tmp_path / "runs" / name)
    for name, family in STAND_INS.items():  # a folder of that name is found before the Hub is asked
        shutil.copytree(tiny(family), name)
    rows = reviews(100, seed=8)
    write_lines(tmp_path / "reviews.txt", [row["text"] for row in rows])
    write_lines(tmp_path / "more-reviews.txt", texts(100, seed=9))
    write_lines(tmp_path / "questions.txt", ["is was has had"])
    with open("reviews.csv", "w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    write_jsonl(
        tmp_path / "pairs.jsonl", [{"source": text, "de": text, "target": text, "en": text} for text in texts(40)]
    )
    draw_scenes(tmp_path / "photos", 24)
    Image.open("photos/000.png").save("photo.jpg")
    given, brief = training_arguments.given_options, {"minutes": None, "steps": 3}
    for module in (training_arguments, autoencoder):  # the other baselines take no steps, and keep the real one
        monkeypatch.setattr(module, "given_options", lambda options, recipe=None: given(options | brief, recipe))
    monkeypatch.setattr(image_encoders, "default_for", lambda images: "scratch")
    return tmp_path


def install_a_copy(folder):
    """`pip install .`, into a folder of its own and without the dependencies, which are here already."""
    source = shutil.copytree(ROOT, folder / "clone", ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info"))
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target", folder / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, "."], cwd=source, check=True)
    assert {path.name.split("-")[0] for path in (folder / "site").iterdir()} == {
        "bin",
        "hf_textvae",
        "hf_textvae_cli",
        "hf_textvae_options",
        "hf_textvae_runtime",
    }
    assert (folder / "site" / "hf_textvae" / "publishing" / "templates" / "report.html").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_code_block_runs(page, workplace, textvae, monkeypatch):
    names = {}
    text = page.read_text("utf-8")
    if not has_gensim():  # the lines that follow need some word vectors
        text = re.sub(r"baseline word2vec (\S+ --out \S+) --algorithm \S+", r"baseline lsa \1", text)
    if page.name == "export.md":
        pytest.importorskip("onnxruntime")
    if "--out runs/reviews " in text:  # the page trains this one itself
        shutil.rmtree("runs/reviews")
    if " --public" in text:  # the stand-in for the sentence encoder is a folder, which would stop a public push
        monkeypatch.setattr(sentence_encoders, "default_for", lambda texts: "scratch")
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        assert language in ("python", "bash", "text")
        if language == "python":
            exec(block, names)
        for words in (shlex.split(line, comments=True) for line in block.splitlines() if language == "bash"):
            if words[0] == "make":  # a real run would start this suite again
                subprocess.run([*words, "--dry-run"], cwd=ROOT, check=True, capture_output=True)
            elif words == ["pip", "install", "."]:
                install_a_copy(workplace)
            else:
                assert words[0] == "textvae"
                textvae(*words[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert not [target for target in targets if not (page.parent / target).exists()]


def test_every_training_option_is_documented():
    text = "".join(page.read_text("utf-8") for page in PAGES).replace("--", "").replace("-", "_")
    assert not [name for name in TRAINING_OPTIONS if f"`{name}`" not in text and f" {name} " not in text]


@pytest.mark.parametrize("recipe", sorted((ROOT / "training").glob("*.yaml")), ids=lambda path: path.name)
def test_each_recipe_is_valid_and_has_its_card(recipe):
    assert arguments({}, recipe).overrides
    assert "model-index" in (ROOT / "model_cards" / f"{recipe.stem}.md").read_text("utf-8")


def test_the_demo_follows_its_recipe():
    assert arguments(DEMO_RECIPE) == arguments({}, ROOT / "training" / "demo.yaml")
