"""Figures belong to one set of weights, and are measured on texts that those have not seen."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from huggingface_hub import ModelCard
from transformers import AutoModel, Trainer, TrainingArguments

import hf_textvae
from hf_textvae import InputError, TextVAE, TextVAECollator
from tests.helpers import pairs, texts, write_lines

FRESH = texts(60, seed=7)
pytestmark = pytest.mark.filterwarnings("ignore:The weights have changed")


def tune(vae, folder, **options):
    settings = TrainingArguments(folder, use_cpu=True, save_strategy="no", disable_tqdm=True, report_to=[], **options)
    trainer = Trainer(vae.model, settings, TextVAECollator(vae.tokenizer), [vae.tokenizer(text) for text in texts(8)])
    trainer.train()
    return trainer


def test_an_overtrained_model_does_not_keep_its_verdict_or_its_scale(vae, tmp_path, textvae):
    with pytest.warns(UserWarning, match="weights have changed.*`init`"):
        tune(vae, model := tmp_path / "tuned", max_steps=60, learning_rate=0.02).save_model()
    data = write_lines(tmp_path / "a.txt", FRESH)
    textvae("evaluate", model, data, "--samples", 1, "--fail-unless-healthy", status=1)
    for command in (["outliers"], ["score"], ["edit", "--to", "positive"]):
        assert "weights have changed" in textvae(command[0], model, data, *command[1:], status=2).err
    saved = hf_textvae.load(model)
    assert not saved.model.prior.means.any() and "held_out" not in saved.model.config.training_summary
    saved.calibrate(texts(300, seed=8))
    assert len(saved.outliers(FRESH, 0.05)) <= 10
    renewed = hf_textvae.train(texts(300), tmp_path / "renewed", init=model, steps=2, quiet=True).out
    assert hf_textvae.load(renewed).model.prior.means.any() and len(hf_textvae.load(renewed).score(FRESH)) == 60


@pytest.mark.parametrize("use", ["score", "edit", "evaluate", "sample"])
def test_one_small_step_is_noticed_in_memory(vae, tmp_path, use):
    vae.score(FRESH)
    tune(vae, tmp_path, max_steps=1, learning_rate=1e-6)
    if use == "evaluate":
        figures = vae.evaluate(FRESH, samples=1)
        assert figures["verdict"] == "unknown" and "--init MODEL" in figures["next_command"]
    elif use == "sample":
        vae.sample(1)
        assert not vae.model.prior.means.any()
    else:
        with pytest.raises(InputError, match="weights have changed"):
            vae.score(FRESH) if use == "score" else vae.edit(FRESH, to="positive")


@pytest.mark.parametrize("way", ["in place", "elsewhere", "pushed"])
def test_the_card_of_changed_weights_loses_its_figures_and_keeps_its_edits(vae_folder, tmp_path, hub, way):
    folder = shutil.copytree(vae_folder, tmp_path / "model")
    card = folder / "README.md"
    card.write_text(card.read_text("utf-8") + "\nMy own words.\n", "utf-8")
    vae = TextVAE.from_pretrained(folder)
    tune(vae, tmp_path / "trainer", max_steps=1)
    if way == "in place":
        vae.model.save_pretrained(folder)
    elif way == "elsewhere":
        vae.save_pretrained(tmp_path / "other")
        card = tmp_path / "other" / "README.md"
    else:
        vae.model.push_to_hub("me/a")
        card.write_bytes(hub.repos["me/a"].files()["README.md"])
    found = ModelCard.load(card)
    assert not found.data.eval_results and found.data.pipeline_tag == "text-generation"
    assert "healthy" not in found.text and "BLEU" not in found.text and "no verdict" in found.text
    assert "My own words." in found.text and "## Use" in found.text


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_another_precision_is_not_another_model(vae_folder, tmp_path, dtype):
    AutoModel.from_pretrained(vae_folder, dtype=dtype).save_pretrained(tmp_path / "a")
    AutoModel.from_pretrained(tmp_path / "a", dtype=torch.float32).to(dtype).save_pretrained(tmp_path / "b")
    config = AutoModel.from_pretrained(tmp_path / "b").config
    assert config.training_summary["held_out"]["verdict"] == "healthy" and config.attributes


def test_an_old_checkpoint_that_trainer_wrote_is_not_believed(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "format_1" / "vae", tmp_path / "vae")
    (folder / "training_args.bin").touch()
    assert "held_out" not in hf_textvae.load(folder).model.config.training_summary


def test_training_texts_are_left_out_and_counted(vae, vae_folder, tmp_path, textvae):
    seen = [text for text in texts(100) if vae.training_hashes().contain([text])[0]][:40]
    fresh = [text for text in FRESH if not vae.training_hashes().contain([text])[0]]
    vae.save_pretrained(model := tmp_path / "copy")
    data = write_lines(tmp_path / "a.txt", [*fresh, *seen[:20], *(text.upper() for text in seen[20:])])
    figures = json.loads(textvae("evaluate", model, data, "--json", "--samples", 1, "--add-to-card", "Mine").out)
    assert figures == vae.evaluate(fresh, samples=1) | {"trained_on": 40}
    assert "40 left out as trained on" in (model / "README.md").read_text("utf-8")
    assert (
        "of which 40 were trained on" in textvae("evaluate", model, data, "--samples", 1, "--keep-training-texts").out
    )
    with pytest.raises(InputError, match="besides 40 that the model was trained on"):
        vae.evaluate(seen)
    with pytest.raises(InputError, match="not trained on; got 0"):
        vae.calibrate(seen)
    shutil.rmtree(model / "run")
    assert "is not known" in textvae("evaluate", model, data, "--samples", 1).out


def test_a_captioner_leaves_out_the_sources_that_it_was_trained_on(captioner_folder, translator_folder, scenes):
    figures = hf_textvae.evaluate(captioner_folder, scenes / "train")
    assert (figures["sources"], figures["trained_on"]) == (24, 2 * 216)
    assert (
        hf_textvae.evaluate(captioner_folder, scenes / "test")["trained_on"] == 0
    )  # though all its captions are known
    rows = [*pairs(10), *({"source": f"1 2 3 4 {digit}", "target": "eins zwei"} for digit in range(3))]
    assert hf_textvae.evaluate(translator_folder, rows)["trained_on"] >= 8
