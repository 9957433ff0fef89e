"""A model's folder is changed whole or not at all, and what is in it belongs together."""

import json
import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest
import torch
from huggingface_hub import ModelCard
from transformers import AutoModel, GenerationConfig

import hf_textvae
from hf_textvae import InputError, TextVAE
from hf_textvae.baselines import fit_lsa
from hf_textvae.modeling import folders
from hf_textvae_cli.main import main
from tests.helpers import TINY, reviews, texts, write_jsonl, write_lines

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def folder(vae_folder, tmp_path):
    return shutil.copytree(vae_folder, tmp_path / "model")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def changed(folder):
    vae = TextVAE.from_pretrained(folder)
    with torch.no_grad():
        vae.model.no_code += 1
    return vae


@pytest.mark.filterwarnings("ignore:The weights have changed")
@pytest.mark.parametrize("bare", [False, True])
def test_a_full_disk_leaves_the_folder_as_it_was(folder, monkeypatch, bare):
    def fill_up(self, stage, **_):
        Path(stage, "generation_config.json").write_text("{")
        raise OSError(28, "No space left on device")

    vae, before = changed(folder), contents(folder)
    monkeypatch.setattr(GenerationConfig, "save_pretrained", fill_up)
    with pytest.raises(OSError, match="No space"):
        (vae.model if bare else vae).save_pretrained(folder)
    assert contents(folder) == before


@pytest.mark.filterwarnings("ignore:The weights have changed")
def test_a_save_that_is_killed_between_two_files_is_finished_by_the_next_reader(folder, monkeypatch):
    vae, replace = changed(folder), os.replace

    def killed(source, target):
        if Path(target) == folder / "config.json":
            raise SystemExit
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(os, "replace", killed)
        vae.save_pretrained(folder)
    assert torch.equal(hf_textvae.load(folder).model.no_code, vae.model.no_code)
    assert not list(folder.glob(".textvae*"))


def test_writers_at_the_same_time_all_keep_their_work(folder, tmp_path, monkeypatch):
    data = write_jsonl(tmp_path / "a.jsonl", reviews(60, seed=6))
    commands = [["fit-attribute", folder, data, "--label-column", name, "--steps", 2] for name in ("tense", "topic")]
    commands += [["evaluate", folder, data, "--samples", 1, "--add-to-card", name] for name in ("A", "B")]
    all_have_loaded, read = Barrier(len(commands), timeout=60), TextVAE.read
    monkeypatch.setattr(TextVAE, "read", lambda *args, **more: (all_have_loaded.wait(), read(*args, **more))[1])
    with ThreadPoolExecutor(len(commands)) as pool:
        assert not any(pool.map(lambda words: main([*map(str, words), "--quiet"]), commands))
    assert set(TextVAE.from_pretrained(folder).attributes) == {"sentiment", "tense", "topic"}
    assert {"A", "B"} <= {result.dataset_name for result in ModelCard.load(folder / "README.md").data.eval_results}


def test_a_writer_waits_for_the_lock_and_then_gives_up(folder, vae, monkeypatch):
    monkeypatch.setattr(folders, "WAIT_SECONDS", 0.1)
    with folders.write_lock(folder), ThreadPoolExecutor() as pool, pytest.raises(InputError, match="Another program"):
        pool.submit(vae.save_pretrained, folder).result()


def test_a_lock_file_that_cannot_be_deleted_while_held_does_no_harm(tmp_path, monkeypatch):
    unlink = Path.unlink

    def as_on_windows(self, **options):
        if self.name.endswith("lock"):
            raise PermissionError(13, "The file is being used by another process")
        unlink(self, **options)

    monkeypatch.setattr(Path, "unlink", as_on_windows)
    with pytest.raises(InputError, match="at least 20"):
        hf_textvae.train(texts(5), tmp_path)
    assert hf_textvae.train(texts(60), tmp_path, steps=1, **TINY).figures


@pytest.mark.skipif(os.name == "nt", reason="Windows has no file modes")
def test_weights_get_the_mode_of_the_other_files(folder, vae, tmp_path):
    def modes(place):
        return {stat.S_IMODE(path.stat().st_mode) for path in place.iterdir() if path.is_file() and path.name[0] != "."}

    usual = {stat.S_IMODE(write_lines(tmp_path / "plain.txt", ["a"]).stat().st_mode)}
    vae.model.save_pretrained(tmp_path / "bare")
    fit_lsa(texts(60), tmp_path / "words", size=4)
    assert modes(folder) == modes(tmp_path / "bare") == modes(tmp_path / "words") == usual
    (folder / "config.json").chmod(0o640)
    vae.save_pretrained(folder)
    assert modes(folder) == {0o640}


def test_saving_over_another_kind_of_model_leaves_none_of_its_files(vae, translator_folder, tmp_path):
    vae.save_pretrained(other := shutil.copytree(translator_folder, tmp_path / "other"))
    assert not (other / "processor_config.json").exists()
    vae.model.save_pretrained(other, max_shard_size="200KB")
    assert not (other / "model.safetensors").exists() and hf_textvae.load(other).attributes


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("model.safetensors", "do not match its config.json"),
        ("config.json", "do not match"),
        ("tokenizer.json", "tokenizer of"),
    ],
)
def test_a_file_from_another_model_of_the_same_shape_is_refused_by_name(tmp_path, name, message):
    for seed, place in enumerate("ab"):
        hf_textvae.train(texts(100, seed), tmp_path / place, steps=2, vocab_size=300, **TINY)
    shutil.copy(tmp_path / "b" / name, tmp_path / "a")
    with pytest.raises(InputError, match=message):
        hf_textvae.load(tmp_path / "a")
    if name != "tokenizer.json":
        with pytest.raises(InputError, match=message):
            AutoModel.from_pretrained(tmp_path / "a")
        with pytest.warns(UserWarning, match="weights have changed"):
            AutoModel.from_pretrained(tmp_path / "a", ignore_mismatched_sizes=True).save_pretrained(tmp_path / "c")
        assert "held_out" not in AutoModel.from_pretrained(tmp_path / "c").config.training_summary


def test_a_checkpoint_without_provenance_is_checked_as_far_as_it_can_be(tmp_path):
    folder = shutil.copytree(FIXTURES / "format_1" / "vae", tmp_path / "vae")
    shutil.copy(FIXTURES / "format_1" / "translator" / "tokenizer.json", folder)
    with pytest.raises(InputError, match="tokenizer of .* is not the one"):
        hf_textvae.load(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"latent_size": 7}))
    with pytest.raises(InputError, match="do not match its config.json"):
        hf_textvae.load(folder)


FILES = ["config.json", "generation_config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
DAMAGE = {
    "cut": lambda content: content[: len(content) // 2],
    "empty": lambda _: b"",
    "a list": lambda _: b"[1]",
    "an object": lambda _: b"{}",
    "gone": None,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", [*FILES, "run/history.jsonl", "run/training_hashes.npy", "run/data.json"])
def test_a_damaged_file_gives_one_message_or_does_no_harm(folder, tmp_path, capsys, name, damage):
    path = folder / name
    path.unlink() if damage == "gone" else path.write_bytes(DAMAGE[damage](path.read_bytes()))
    data = write_lines(tmp_path / "a.txt", texts(8, seed=6))
    more = ["--baseline-data", write_lines(tmp_path / "b.txt", texts(30))] * (name == "run/data.json")
    status = main(
        list(map(str, ["report", folder, data, "--samples", 1, "--out", tmp_path / "a.html", "--quiet", *more]))
    )
    message = capsys.readouterr().err
    assert status == 2 or name not in FILES
    assert message.count("\n") == (status == 2) and (status == 0 or str(folder) in message)
