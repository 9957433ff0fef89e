"""Every task, from training to inference, on a second device. What it then computes is held to the CPU's results."""

import signal

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModel, BitImageProcessorPil, ResNetConfig, pipeline

import hf_textvae
from hf_textvae.baselines import WordVectors, build_ngram, train_autoencoder
from hf_textvae.training.train import Stopped
from hf_textvae.training.trainer import Trainer
from tests.helpers import TINY, draw_scenes, pairs, reviews, texts, write_jsonl

# A step at the end of a run that fails is only a warning.
pytestmark = pytest.mark.filterwarnings(
    "error:The model is saved, but", "ignore:This model is collapsed", "ignore:The attribute"
)

FRESH = texts(24, seed=5)
BRIEF = {"steps": 12, "dropout": 0.1, "negatives": 50, "batch_tokens": 256, "quiet": True}
PRETRAINED = {"encoder": "bert", "decoder": "gpt2"}
CLOSE = {"atol": 2e-2, "rtol": 1e-2}  # a GPU may convolve and recur in TensorFloat-32


def trained(data, folder, device, tiny, **options):
    """The model on the device, and the same on the CPU."""
    options |= {
        part: tiny(options[part]) for part in options if options[part] in ("bert", "gpt2", "llama", "t5", "flan-t5")
    }
    options = BRIEF | ({} if options.keys() & {"decoder", "init"} else TINY) | options
    result = hf_textvae.train(data, folder, device=device, **{k: v for k, v in options.items() if v is not None})
    assert result.figures["verdict"] and result.report.exists()
    there, here = hf_textvae.load(folder, device), hf_textvae.load(folder, "cpu")
    assert there.model.device.type == torch.device(device).type
    assert "CPU" not in here.model.config.training_summary["device"]
    return there, here


@pytest.mark.parametrize(
    "options",
    [
        {"word_dropout": 0.1, "input_noise": 0.1, "calibrate": True, "spelling_learning_rate": 0.01},
        {"mixer": "lstm+attention", "encoder_mixer": "gru", "latent_size": 2},
        {"mixer": "code-only", "negatives_loss": "nce", "no_code_share": 0},
        PRETRAINED | {"meaning_size": 0},
        {"encoder": "bert", "editor": "t5"},
        PRETRAINED | {"encoder_tuning": "whole", "decoder_tuning": "lora"},
    ],
    ids=["native", "recurrent", "code-only", "frozen", "meaning", "tuned"],
)
def test_vae(device, tmp_path, tiny, options):
    vae, on_cpu = trained(reviews(300), tmp_path / "m", device, tiny, label_column="sentiment", **options)
    np.testing.assert_allclose(vae.embed(FRESH), on_cpu.embed(FRESH), **CLOSE)
    np.testing.assert_allclose(vae.score(FRESH), on_cpu.score(FRESH), atol=0.2)
    there, here = (one.evaluate(FRESH, samples=2) for one in (vae, on_cpu))
    for name in ("nll_no_code" if vae.model.config.meaning_size else "nll", "reconstruction_loss"):
        assert there[name] == pytest.approx(here[name], rel=1e-2)
    assert vae.sample(3, seed=1) == vae.sample(3, seed=1)
    assert len(vae.decode(vae.embed(FRESH[0]), num_beams=2, temperature=1.0, seed=0)) == 1
    assert len(vae.reconstruct(FRESH[:3], num_beams=2)) == len(vae.interpolate(*FRESH[:2], 3)) == 3


def test_the_tools_of_a_vae_that_has_learnt(device, tmp_path, vae_folder):
    vae, on_cpu = hf_textvae.load(vae_folder, device), hf_textvae.load(vae_folder, "cpu")
    jobs = [
        lambda vae: vae.reconstruct(FRESH[:8], num_beams=3),
        lambda vae: vae.sample(4, seed=0),
        lambda vae: vae.sample(2, seed=0, label="positive"),
        lambda vae: [vae.analogy(*FRESH[:3]), *vae.walk(FRESH[0], 1, steps=3)],
        lambda vae: [neighbour.text for neighbour in vae.augment(FRESH[0], 2, seed=0)[0]],
        lambda vae: vae.edit(FRESH[:2], to="negative"),
        lambda vae: vae.fill("the ___ was good .", 2),
        lambda vae: [found.surprising_words for found in vae.outliers(["the quantum was zebra ."])],
        lambda vae: [word for word, _ in WordVectors.from_model(vae.model, vae.processor).neighbours("soup", 3)],
    ]
    assert [job(vae) for job in jobs] == [job(on_cpu) for job in jobs]
    rows = reviews(100, seed=3)
    vae.fit_attribute("tense", [row["text"] for row in rows], [row["tense"] for row in rows], steps=3)
    vae.calibrate(texts(50, seed=4))
    assert vae.report(rows, tmp_path / "report.html", samples=2, baselines=False)["verdict"] == "healthy"
    vae.save_pretrained(tmp_path / "again")
    assert set(hf_textvae.load(tmp_path / "again", "cpu").attributes) == {"sentiment", "tense"}
    write = pipeline("text-generation", model=vae.model, tokenizer=vae.tokenizer, device=vae.model.device)
    assert write("the soup", do_sample=False)[0]["generated_text"].startswith("the soup ")


@pytest.mark.filterwarnings("ignore:In cross-validation")
def test_the_tools_of_a_meaning(device, meaning_folder):
    vae, on_cpu, rows = hf_textvae.load(meaning_folder, device), hf_textvae.load(meaning_folder, "cpu"), reviews(12, 3)
    jobs = [
        lambda vae: [match.index for match in vae.similar(FRESH[0], FRESH, 3)[0]],
        lambda vae: vae.cluster(FRESH, 3).names,
        lambda vae: [vae.edit(FRESH[:3], to="negative"), vae.fill("the ___ was good .", 2)],
        lambda vae: vae.interpolate(*FRESH[:2], 4),
        lambda vae: [neighbour.text for neighbour in vae.augment(FRESH[0], 2, seed=0)[0]],
        lambda vae: vae.sample(2, seed=0, attribute="sentiment").text.tolist(),
        lambda vae: len(vae.grow([row["text"] for row in rows], [row["sentiment"] for row in rows], FRESH, 2)),
    ]
    assert [job(vae) for job in jobs] == [job(on_cpu) for job in jobs]


@pytest.mark.parametrize(
    "options",
    [{"calibrate": True}, {"mixer": "convolution"}, {"decoder": "llama", "dropout": None}],
    ids=["native", "convolution", "pretrained"],
)
def test_language_model(device, tmp_path, tiny, options):
    model, on_cpu = trained(texts(200), tmp_path / "m", device, tiny, task="lm", **options)
    assert model.evaluate(FRESH)["nll"] == pytest.approx(on_cpu.evaluate(FRESH)["nll"], rel=1e-2)
    assert model.sample(3, seed=1) == model.sample(3, seed=1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bridge": "vector"},
        {"encoder": "bert"},
        {"decoder": "gpt2", "decoder_tuning": "lora"},
        {"init": "flan-t5", "dropout": None},
    ],
    ids=["native", "vector", "frozen encoder", "pretrained decoder", "encoder-decoder"],
)
def test_translator(device, tmp_path, tiny, options):
    data = [(text, text) for text in texts(200)] if "init" in options else pairs(200)  # its tokens have no digits
    model, on_cpu = trained(data, tmp_path / "m", device, tiny, task="caption", **options)
    sources = ["1 2", "3 4 5 6 7"]
    np.testing.assert_allclose(*(one.score(sources, ["eins", "drei vier"]) for one in (model, on_cpu)), **CLOSE)
    assert [len(found) for found in model.n_best(sources, 2)] == [2, 2]
    assert len(model.caption(sources, temperature=1.0, seed=0)) == 2
    assert len(model.caption_in_detail(sources, banned_words="zwei")) == 2


@pytest.mark.parametrize("encoder", ["scratch", "resnet"])
def test_captioner(device, tmp_path, tiny, encoder):
    draw_scenes(data := tmp_path / "data", 24)
    if encoder == "resnet":  # its 56 cells a side do not divide into 3
        config = ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
        AutoModel.from_config(config).save_pretrained(encoder := tmp_path / "resnet")
        BitImageProcessorPil().save_pretrained(encoder)
    model, on_cpu = trained(data, tmp_path / "m", device, tiny, task="caption", encoder=str(encoder), grid_size=3)
    np.testing.assert_allclose(*(one.score(data / "000.png", ["a red bar"]) for one in (model, on_cpu)), **CLOSE)
    assert len(model.caption([data / "000.png", data / "001.png"])) == 2


def test_ngram_model(device, tmp_path):
    folder = build_ngram(texts(200), tmp_path).out
    model, on_cpu = hf_textvae.load(folder, device), hf_textvae.load(folder, "cpu")
    assert model.evaluate(FRESH)["nll"] == pytest.approx(on_cpu.evaluate(FRESH)["nll"], rel=1e-4)
    assert model.sample(3, seed=1) == on_cpu.sample(3, seed=1)


@pytest.mark.parametrize("options", [{"kind": "denoising"}, {"kind": "variational"}, {"binary": True}], ids=str)
def test_autoencoder(device, tmp_path, options):
    rows = np.random.default_rng(0).random((100, 4, 4))
    result = train_autoencoder(rows, tmp_path, steps=12, device=device, **options)
    model, on_cpu = hf_textvae.load(tmp_path, device), hf_textvae.load(tmp_path, "cpu")
    assert result.report.exists()
    np.testing.assert_allclose(model.reconstruct(rows), on_cpu.reconstruct(rows), **CLOSE)


@pytest.mark.parametrize("then", [None, "cpu"], ids=["there", "on the CPU"])
def test_a_run_is_resumed(device, tmp_path, monkeypatch, then):
    options = BRIEF | TINY | {"spelling_learning_rate": 0.01}
    whole = hf_textvae.train(texts(120), tmp_path / "whole", device=device, **options)
    step = Trainer.training_step

    def interrupted(self):
        step(self)
        if self.state.step == 5:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Trainer, "training_step", interrupted)
    with pytest.raises(Stopped):
        hf_textvae.train(texts(120), tmp_path / "broken", device=device, **options)
    resumed = hf_textvae.train(texts(120), tmp_path / "broken", device=then or device, resume=True, **options)
    assert resumed.figures["elbo_nll"] == pytest.approx(whole.figures["elbo_nll"], rel=0.1)
    if then is None:  # a GPU adds up gradients in no fixed order, so not bit for bit
        tables = [load_file(run.out / "model.safetensors")["to_code.weight"] for run in (whole, resumed)]
        assert (tables[0] - tables[1]).norm() < 0.01 * tables[0].norm()


def test_commands_take_the_device(device, tmp_path, textvae):
    data = write_jsonl(tmp_path / "a.jsonl", reviews(300))
    model, on = tmp_path / "m", ("--device", device)
    textvae("train", data, "--out", tmp_path / "first", "--steps", 3, "--hidden-size", 32, *on)
    textvae("train", data, "--out", model, "--steps", 3, "--init", tmp_path / "first", *on)
    textvae("fit-attribute", model, data, "--label-column", "tense", "--steps", 3, *on)
    assert len(textvae("embed", model, *FRESH[:2], *on).out.splitlines()) == 2
    assert "5-gram model" in textvae("evaluate", model, data, "--samples", 1, "--baselines", *on).out
