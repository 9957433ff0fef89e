"""Training from pretrained parts, and using the result."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoModelForCausalLM, pipeline

import hf_textvae
from hf_textvae import InputError
from hf_textvae.data.dataset import TokenRows
from hf_textvae.data.feature_cache import FeatureCache
from hf_textvae.inference import features
from hf_textvae.training import peft
from hf_textvae.training.trainer import Trainer
from tests.helpers import pairs, reviews, texts, write_lines

QUICK = {"steps": 4, "quiet": True}


def changed(part, original):
    weights = original.state_dict()
    assert part.state_dict().keys() == weights.keys()
    return not all(torch.equal(weight, weights[name]) for name, weight in part.state_dict().items())


@pytest.mark.parametrize("manner", ["frozen", "lora", "whole"])
def test_each_part_is_frozen_or_tuned_and_saved_plain(manner, tiny, tmp_path):
    parts = {"encoder": tiny("distilbert"), "decoder": tiny("gpt2")}
    tuning = {"encoder_tuning": manner, "decoder_tuning": manner, "meaning_size": 0}
    result = hf_textvae.train(texts(120), tmp_path, **parts, **tuning, **QUICK)
    vae = hf_textvae.load(tmp_path)
    assert changed(vae.model.encoder, AutoModel.from_pretrained(parts["encoder"])) == (manner != "frozen")
    assert changed(vae.model.decoder, AutoModelForCausalLM.from_pretrained(parts["decoder"])) == (manner != "frozen")
    assert not any(
        name in (tmp_path / file).read_text() for name in parts.values() for file in ("config.json", "README.md")
    )
    last = json.loads((tmp_path / "run" / "history.jsonl").read_text().splitlines()[-1])
    assert result.figures["kl"] == pytest.approx(last["kl"], rel=1e-3)  # from before the adapters were merged


@pytest.fixture(scope="module")
def joined_vae(tiny, tmp_path_factory):
    options = {
        "encoder": tiny("bert"),
        "meaning_size": 0,
        "decoder": tiny("gpt2"),
        "decoder_tuning": "whole",
        "tuning_learning_rate": 0.01,
    }
    options |= {"label_column": "sentiment", "cache_dir": tmp_path_factory.mktemp("cache"), "rate": 10}
    return hf_textvae.train(reviews(500), tmp_path_factory.mktemp("joined"), steps=150, quiet=True, **options).out


def test_a_joined_vae_does_all_that_a_native_one_does(joined_vae, textvae, tmp_path):
    vae, some = hf_textvae.load(joined_vae), texts(6, seed=9)
    assert vae.model.config.training_summary["held_out"]["latent_gain"] > 1
    latents = vae.embed(some)
    np.testing.assert_allclose(latents, vae.model.encode(**vae.processor(some)).mean.detach(), atol=1e-4)
    assert vae.reconstruct(some, num_beams=2) == vae.decode(latents, num_beams=2)
    assert len(set(vae.sample(8, seed=0))) > 1 and len(vae.sample(2, label="positive", seed=0)) == 2
    assert len(vae.edit(some[:2], to="positive")) == len(vae.augment(some[:2], n=1, strength=2, seed=0)) == 2
    assert [found.index for found in vae.outliers([some[0], "zq " * 9], 0.05)][-1] == 1
    write = pipeline("text-generation", model=str(joined_vae))
    assert write(["the soup", ""], batch_size=2)[0][0]["generated_text"].startswith("the soup")
    embed = pipeline("feature-extraction", model=str(joined_vae), tokenizer=vae.processor)
    np.testing.assert_allclose(np.concatenate(embed(some, batch_size=4)), latents, atol=1e-4)
    data = write_lines(tmp_path / "texts.txt", texts(30, seed=8))
    assert (
        "tokenizer pretrained"
        in json.loads(textvae("evaluate", joined_vae, data, "--json", "--samples=2").out)["protocol"]
    )
    assert "encoder_tokenizer/tokenizer.json" in vae.files_to_push()
    with pytest.raises(InputError, match="position 1.*up to 96"):
        vae.embed(["fine", "soup " * 120])


def test_a_joined_model_is_continued_with_init(joined_vae, tmp_path):
    hf_textvae.train(texts(100), tmp_path, init=joined_vae, decoder_tuning="lora", **QUICK)
    before, after = (hf_textvae.load(folder).model for folder in (joined_vae, tmp_path))
    assert changed(after.decoder, before.decoder) and not changed(after.encoder, before.encoder)
    with pytest.raises(InputError, match="`decoder` is fixed"):
        hf_textvae.train(texts(100), tmp_path / "more", init=joined_vae, decoder="other", **QUICK)


def test_a_lost_encoder_tokenizer_is_not_replaced_by_the_decoders(joined_vae, tmp_path):
    shutil.copytree(joined_vae, tmp_path / "copy", ignore=shutil.ignore_patterns("encoder_tokenizer"))
    with pytest.raises(InputError, match="lacks its encoder_tokenizer"):
        hf_textvae.load(tmp_path / "copy")


@pytest.mark.parametrize(
    ("task", "parts"),
    [
        ("vae", {"encoder": "roberta"}),
        ("vae", {"decoder": "llama"}),
        ("lm", {"decoder": "llama"}),
        ("caption", {"encoder": "bert"}),
        ("caption", {"decoder": "gpt2"}),
        ("caption", {"encoder": "roberta", "decoder": "mistral"}),
    ],
)
def test_pretrained_and_native_parts_mix(task, parts, tiny, tmp_path):
    data = pairs(200) if task == "caption" else texts(200)
    named = {name: tiny(family) for name, family in parts.items()}
    hf_textvae.train(data, tmp_path, task=task, **named, steps=30, batch_tokens=128, quiet=True)
    history = [json.loads(line) for line in (tmp_path / "run" / "history.jsonl").read_text().splitlines()]
    first, *_, last = (entry.get("reconstruction_loss", entry["loss"]) for entry in history)
    assert last < first
    model = hf_textvae.load(tmp_path)
    if task == "caption":
        found = pipeline("textvae-caption", model=str(tmp_path))(["1 2 3 4", "5"], batch_size=2)
        assert [own[0]["generated_text"] for own in found] == model.caption("1 2 3 4") + model.caption("5")
    else:
        assert len(pipeline("text-generation", model=str(tmp_path))("the", num_return_sequences=2)) == 2
        assert model.sample(3, seed=0) == model.sample(3, seed=0)


def test_a_pretrained_decoder_captions_images(scenes, tiny, tmp_path):
    hf_textvae.train(scenes, tmp_path, task="caption", encoder="scratch", decoder=tiny("gpt2"), **QUICK)
    picture = str(scenes / "test" / "000.png")
    found = pipeline("image-text-to-text", model=str(tmp_path))(picture, text="")
    assert found[0]["generated_text"].strip() == hf_textvae.load(tmp_path).caption(picture)[0]


@pytest.mark.parametrize("kind", [hf_textvae.TextVAEModel, hf_textvae.CaptionerModel])
@torch.no_grad()
def test_cached_features_equal_the_encoders_and_are_computed_once(kind, tiny, monkeypatch):
    monkeypatch.setattr(features, "TOKENS_A_FILE", 60)
    model = kind.from_encoder_decoder_pretrained(tiny("roberta"), tiny("gpt2"))
    name = "encoder_input_ids" if kind is hf_textvae.TextVAEModel else "input_ids"
    tokens, rows = TokenRows.encode(texts(40), hf_textvae.encoder_tokenizer(tiny("roberta")), name), np.arange(3, 30, 4)
    features.prepare_texts(model, tokens, FeatureCache(None, model, None), lambda _: None)
    monkeypatch.setattr(features, "_text_features", None)
    stored = features.prepare_texts(model, tokens, FeatureCache(None, model, None), lambda _: None)
    written = torch.tensor([[0, 4, 5]]).expand(len(rows), -1)

    def outcome(source):
        result = model.teacher_force(written, **source.inputs(rows))
        return result.hidden if result.posterior is None else result.posterior.mean

    torch.testing.assert_close(outcome(stored), outcome(tokens), atol=1e-4, rtol=1e-4)
    folder = FeatureCache(None, model, None).folder
    next(model.encoder.parameters()).add_(1)
    assert FeatureCache(None, model, None).folder != folder


def crash_after_two_steps(monkeypatch, out, **options):
    step = Trainer.training_step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "training_step", lambda self: step(self) if self.state.step < 2 else 1 / 0)
        hf_textvae.train(texts(100), out, **options, **QUICK)


@pytest.mark.parametrize(("part", "family"), [("encoder", "bert"), ("decoder", "gpt2")])
def test_resume_refuses_other_pretrained_weights(part, family, tiny, tmp_path, monkeypatch):
    folder = shutil.copytree(tiny(family), tmp_path / "part")
    options = {part: str(folder), "checkpoint_seconds": 0}
    crash_after_two_steps(monkeypatch, tmp_path / "run", **options)
    file = folder / "model.safetensors"
    save_file({name: 2 * weight for name, weight in load_file(file).items()}, file, {"format": "pt"})
    with pytest.raises(InputError, match="started from .* has changed"):
        hf_textvae.train(texts(100), tmp_path / "run", resume=True, **options, **QUICK)
    shutil.copy(f"{tiny(family)}/model.safetensors", file)
    assert hf_textvae.train(texts(100), tmp_path / "run", resume=True, **options, **QUICK).figures


@pytest.mark.parametrize(("case", "change"), [(str.upper, {}), (str, {"hidden_size": 32}), (str, {"seed": 1})])
def test_resume_refuses_a_retrained_init_model(case, change, tmp_path, monkeypatch):
    first = {"task": "lm", "tokenizer": "words", "overwrite": True, **QUICK}
    hf_textvae.train(texts(100), tmp_path / "first", **first)
    options = {"task": "lm", "init": str(tmp_path / "first"), "checkpoint_seconds": 0}
    crash_after_two_steps(monkeypatch, tmp_path / "run", **options)
    copy = shutil.copytree(tmp_path / "run", tmp_path / "copy")
    assert hf_textvae.train(texts(100), copy, resume=True, **options, **QUICK).figures
    hf_textvae.train([case(text) for text in texts(100)], tmp_path / "first", **first, **change)
    with pytest.raises(InputError, match="started from .* has changed"):
        hf_textvae.train(texts(100), tmp_path / "run", resume=True, **options, **QUICK)


def test_a_lora_run_resumes_exactly(tiny, tmp_path, monkeypatch):
    options = {"encoder": tiny("bert"), "decoder": tiny("llama"), "decoder_tuning": "lora", "checkpoint_seconds": 0}
    hf_textvae.train(texts(100), tmp_path / "whole", **options, **QUICK)
    crash_after_two_steps(monkeypatch, tmp_path / "broken", **options)
    hf_textvae.train(texts(100), tmp_path / "broken", resume=True, **options, **QUICK)
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "broken")}) == 1


def test_bad_choices_are_refused_before_training(tiny, textvae, tmp_path, hub, monkeypatch):
    data = write_lines(tmp_path / "texts.txt", texts(60))
    long = write_lines(tmp_path / "long.txt", [" ".join(texts(20, seed)) for seed in range(40)])
    monkeypatch.setattr(peft, "find_spec", lambda _: None)
    for file, flags, message in [
        (data, ["--decoder", "nobody/nothing"], "nobody/nothing could not be loaded"),
        (data, ["--encoder", tiny("gpt2")], "not a text encoder"),
        (data, ["--decoder", tiny("bert")], "not a causal language model"),
        (data, ["--task=lm", "--encoder", tiny("bert")], "encoder has no use"),
        (data, ["--decoder", tiny("gpt2"), "--vocab-size=900"], "--vocab-size has no use with a pretrained decoder"),
        (data, ["--decoder-tuning=whole"], "without a pretrained --decoder"),
        (data, ["--decoder", tiny("gpt2"), "--decoder-tuning=lora"], "pip install peft"),
        (long, ["--encoder", tiny("roberta"), "--meaning-size=0"], "over 94 tokens"),
        (long, ["--decoder", tiny("gpt2")], "over 96 tokens"),
    ]:
        assert message in textvae("train", file, "--out", tmp_path / "out", "--steps=1", *flags, status=2).err
        assert not (tmp_path / "out").exists()


def test_little_data_gets_advice_and_no_download(textvae, tmp_path, hub):
    data = write_lines(tmp_path / "texts.txt", texts(60))
    printed = textvae("train", data, "--out", tmp_path / "out", "--steps=1").err
    assert "with --decoder distilbert/distilgpt2 should" in printed
    assert not hub.requests
