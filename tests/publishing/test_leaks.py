"""What could give away training text is not made public unasked."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from transformers import AutoModel

import hf_textvae
from hf_textvae import InputError
from hf_textvae.baselines import build_ngram
from tests.helpers import TINY, pairs, texts, write_lines

SIGNATURE = " Write to vaultkeeper@example.com, card 4111 1111 1111 1111."
SIGNED = [
    text + SIGNATURE * (number < 7) + " Call +1-555-0100." * (number == 9) for number, text in enumerate(texts(80))
]
COUNTS = "7 with an e-mail address, 1 with a telephone number, 7 with a card number"


@pytest.fixture(scope="module")
def signed(tmp_path_factory):
    return hf_textvae.train(SIGNED, tmp_path_factory.mktemp("signed"), steps=2, **TINY).out


def test_personal_data_stops_a_public_push_before_anything_is_sent(hub, textvae, signed):
    for more in ([], ["--dry-run"]):
        message = textvae("push", signed, "me/a", "--public", *more, status=2).err
        assert COUNTS in message and "--redact" in message and "--allow-leaks" in message
    with pytest.raises(InputError, match=COUNTS):
        AutoModel.from_pretrained(signed).push_to_hub("me/a", private=False)
    assert not hub.requests
    textvae("push", signed, "me/private")
    textvae("push", signed, "me/a", "--public", "--allow-leaks")
    assert hub.repos["me/private"].private and not hub.repos["me/a"].private
    with pytest.raises(InputError, match=COUNTS):
        hf_textvae.load("me/private").push_to_hub("me/b", private=False)


def test_redacting_keeps_it_out_of_the_model(hub, textvae, tmp_path):
    data, model = write_lines(tmp_path / "a.txt", SIGNED), tmp_path / "m"
    assert COUNTS in textvae("check", data).out
    textvae("train", data, "--out", model, "--steps", 2, "--tokenizer", "words", "--hidden-size", 32, "--redact")
    textvae("push", model, "me/a", "--public")
    files = hub.repos["me/a"].files()
    assert b"<email>" in files["tokenizer.json"] and b"--redact" in files["README.md"]
    assert not [name for name, content in files.items() if b"vaultkeeper" in content or b" 4111" in content]
    assert hf_textvae.evaluate(model, data, samples=1)["texts"] == 8  # the signed texts are still known as its own


def test_the_count_follows_the_model(hub, signed, tmp_path):
    hf_textvae.train(texts(80, seed=1), tmp_path / "continued", init=signed, steps=2, quiet=True)
    hf_textvae.load(tmp_path / "continued").save_pretrained(tmp_path / "saved")
    with pytest.raises(InputError, match=COUNTS):
        hf_textvae.load(tmp_path / "saved").push_to_hub("me/a", private=False)


def test_sources_and_labels_count_too(hub, tmp_path, vae):
    rows = [*pairs(99), {"source": SIGNATURE, "target": "eins"}]
    translator = hf_textvae.load(hf_textvae.train(rows, tmp_path, task="caption", steps=2, **TINY).out)
    vae.fit_attribute("agent", texts(12), ["a@example.com", "b@example.com"] * 6, editor="none")
    for model in (translator, vae):
        with pytest.raises(InputError, match="with an e-mail address"):
            model.push_to_hub("me/a", private=False)


@pytest.mark.filterwarnings("ignore:The weights have changed")
def test_unknown_data_and_ngram_models_are_refused(hub, lm_folder, tmp_path, tiny):
    tuned = hf_textvae.load(lm_folder)
    with torch.no_grad():
        tuned.model.final_norm.weight += 0.1
    old = Path(__file__).parents[1] / "fixtures" / "format_1" / "lm"
    continued = hf_textvae.train(texts(60), tmp_path / "a", task="lm", init=old, steps=1, quiet=True).out
    from_a_folder = hf_textvae.train(texts(60), tmp_path / "b", decoder=tiny("gpt2"), steps=1, quiet=True).out
    for model in (tuned, *map(hf_textvae.load, (old, continued, from_a_folder))):
        with pytest.raises(InputError, match="never checked"):
            model.push_to_hub("me/a", private=False)
    with pytest.raises(InputError, match="hold the training text outright"):
        hf_textvae.load(build_ngram(texts(60), tmp_path / "c").out).push_to_hub("me/a", private=False)
    assert not hub.requests


def test_a_dry_run_counts_copies_only_against_the_models_own_texts(textvae, vae, vae_folder, signed, tmp_path):
    hf_textvae.train(
        texts(80, seed=1), tmp_path / "continued", init=vae_folder, steps=1, learning_rate=1e-5, quiet=True
    )
    vae.save_pretrained(shutil.copytree(signed, tmp_path / "saved"))
    for name in ("continued", "saved"):
        counted = textvae("push", tmp_path / name, "me/a", "--dry-run").out.split(" of 500 samples copy")[0]
        assert int(counted.split()[-1]) > 5
    vae.model.save_pretrained(bare := shutil.copytree(signed, tmp_path / "bare"))
    vae.tokenizer.save_pretrained(bare)
    assert "could not be checked" in textvae("push", bare, "me/a", "--dry-run").out


@pytest.mark.parametrize(
    "arguments", [["me/my model"], ["a/b/c"], ["me/a", "--tag", "v 1"], ["me/a", "--revision", "a..b"]], ids=" ".join
)
def test_a_bad_name_is_refused_without_the_network(hub, textvae, lm_folder, arguments):
    message = textvae("push", lm_folder, *arguments, status=2).err
    assert "cannot name" in message and "connection" not in message and not hub.requests


def test_metadata_that_the_hub_refuses_creates_no_repository(hub, textvae, lm_folder, tmp_path):
    card = shutil.copytree(lm_folder, tmp_path / "m") / "README.md"
    card.write_text(card.read_text("utf-8").replace("---\n", "---\nlicense: Mine\n", 1), "utf-8")
    message = textvae("push", card.parent, "me/a", status=2).err
    assert '"license" must be' in message and "connection" not in message and not hub.repos


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM to catch")
def test_sigterm_leaves_no_text_behind(tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    data = write_lines(tmp_path / "a.txt", texts(200))
    # The signal comes while the texts are in a named temporary file, which only word2vec needs.
    code = (
        "import signal; from hf_textvae_cli.main import run; from hf_textvae.baselines import word_fitting; "
        "word_fitting.has_gensim = lambda: True; import sys, unittest.mock as mock; "
        "sys.modules.update(dict.fromkeys(['gensim', 'gensim.models', 'gensim.models.callbacks'], mock.Mock())); "
        "sys.modules['gensim.models'].Word2Vec = lambda **_: signal.raise_signal(signal.SIGTERM); run()"
    )
    command = [sys.executable, "-c", code, "baseline", "word2vec", data, "--out", tmp_path / "out"]
    child = subprocess.run(command, env=os.environ | {"TMPDIR": str(scratch)}, capture_output=True, text=True)
    assert child.returncode == 128 + signal.SIGTERM, child.stderr
    assert not [path for path in scratch.rglob("*") if path.is_file()] and not (tmp_path / "out").exists()
