"""Exported models against the same models in torch."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import hf_textvae
import hf_textvae_runtime
from hf_textvae import InputError, TextVAE
from hf_textvae.exporting import contents
from hf_textvae.exporting.checks import largest_difference
from hf_textvae.inference.consensus import store_consensus
from hf_textvae.training.consensus import fit_consensus
from tests.helpers import pairs, randomised, texts, write_jsonl, write_lines

pytest.importorskip("onnxruntime")

FIXTURES = Path(__file__).parents[1] / "fixtures"
REVIEWS = texts(40, seed=5)
SOURCES = [row["source"] for row in pairs(40, seed=5)] + ["5 5 5 5", "1 2\n3 4 5\n7 7"]


@pytest.fixture(scope="module")
def vaes(meaning_folder, exported_vae_folder):
    return hf_textvae_runtime.load(exported_vae_folder), hf_textvae.load(meaning_folder)


@pytest.fixture(scope="module")
def translators(translator_folder, tmp_path_factory):
    """Every saved default differs from the usual one."""
    translator, folder = hf_textvae.load(translator_folder), tmp_path_factory.mktemp("translator-onnx")
    translator.model.generation_config.update(num_beams=3, length_penalty=0.25, no_repeat_ngram_size=2)
    translator.model.config.by_sentence = True
    translator.export(folder)
    return hf_textvae_runtime.load(folder), translator


@pytest.fixture(scope="module")
def captioners(captioner_folder, scenes, tmp_path_factory):
    """With a consensus of other pictures' captions, so that it overrules the decoder."""
    captioner, folder = hf_textvae.load(captioner_folder), tmp_path_factory.mktemp("captioner-onnx")
    rows = [json.loads(line) for line in (scenes / "test" / "metadata.jsonl").read_text().splitlines()]
    with torch.no_grad():
        pooled = captioner.model.encode_and_pool(dict(captioner.processor(pictures_of(scenes))))[1]
    store_consensus(captioner.model, fit_consensus(pooled.sum(1), [row["captions"] for row in rows[::-1]]))
    captioner.export(folder)
    return hf_textvae_runtime.load(folder), captioner


def pictures_of(scenes):
    return sorted(map(str, (scenes / "test").glob("*.png")))


def without_torch(*arguments, status=0):
    script = Path(__file__).with_name("without_torch.py")
    done = subprocess.run([sys.executable, script, *map(str, arguments)], capture_output=True, encoding="utf-8")
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def assert_same_candidates(ours, theirs):
    assert [[one.text for one in own] for own in ours] == [[one.text for one in own] for own in theirs]
    np.testing.assert_allclose(*([[one.score for one in own] for own in side] for side in (ours, theirs)), atol=1e-3)


@pytest.mark.parametrize("part", [None, "meaning", "wording"])
def test_embeddings_are_those_of_torch(vaes, part):
    strings = [*REVIEWS, "</s> [SEP] é 北京", " ".join(REVIEWS) if part == "meaning" else "a"]  # several windows
    np.testing.assert_allclose(*(vae.embed(strings, part) for vae in vaes), atol=1e-3)
    assert vaes[0].embed([], part).shape == vaes[1].embed([], part).shape


@pytest.mark.parametrize("options", [{}, {"num_beams": 4}, {"temperature": 1.5, "seed": 3}, {"max_new_tokens": 3}])
def test_decoded_texts_are_those_of_torch(vaes, options):
    exported, vae = vaes
    latents = vae.embed(REVIEWS * 2)  # with four beams, more than one batch
    assert exported.decode(latents, **options) == vae.decode(latents, **options)


def test_reconstructions_and_seeded_samples_are_those_of_torch(vaes):
    exported, vae = vaes
    assert exported.reconstruct(REVIEWS) == vae.reconstruct(REVIEWS)
    for count, temperature in ((0, None), (1, None), (260, None), (5, 0), (5, 2.0)):
        assert exported.sample(count, seed=7, temperature=temperature) == vae.sample(
            count, seed=7, temperature=temperature
        )
    assert exported.sample(20) != exported.sample(20)


@pytest.mark.parametrize(
    "options",
    [
        {"num_beams": 1},
        {"no_repeat_ngram_size": 0},
        {"length_penalty": -5},
        {"by_sentence": False},
        {"prefix": "sieben null"},
        {"banned_words": ["zwei", "drei"]},
        {"temperature": 3.0, "seed": 1},
        {"max_new_tokens": 2},
    ],
)
def test_translations_follow_the_saved_defaults_and_each_option(translators, options):
    exported, translator = translators
    assert exported.caption(SOURCES) == translator.caption(SOURCES)
    assert exported.caption(SOURCES, **options) == translator.caption(SOURCES, **options)
    if "num_beams" not in options:
        assert exported.caption(SOURCES, **options) != exported.caption(SOURCES)


def test_the_best_translations_have_the_same_scores(translators):
    assert_same_candidates(*(model.n_best(SOURCES, 3) for model in translators))
    assert translators[0].caption([]) == []


def test_pictures_are_ranked_by_the_same_consensus(captioners, captioner_folder, scenes):
    exported, captioner = captioners
    pictures = pictures_of(scenes)[:7]
    assert_same_candidates(exported.n_best(pictures, 2), captioner.n_best(pictures, 2))
    assert exported.caption(pictures) == captioner.caption(pictures)
    assert exported.caption(pictures) != hf_textvae.load(captioner_folder).caption(pictures)


def test_the_runtime_needs_no_torch(vaes, translators, captioners, scenes):
    jobs = [
        (vaes, "sample", 3, {"seed": 1}),
        (vaes, "reconstruct", REVIEWS[:3], {}),
        (translators, "caption", SOURCES[-3:], {}),
        (captioners, "caption", pictures_of(scenes)[:2], {}),
    ]
    printed = without_torch(json.dumps([(str(models[0].folder.path), *rest) for models, *rest in jobs]))
    assert json.loads(printed) == [getattr(models[1], job)(first, **more) for models, job, first, more in jobs]


def test_the_commands_need_no_torch(vaes, translators, captioners, scenes, tmp_path):
    def printed(command, models, *rest):
        return without_torch("textvae", command, models[0].folder.path, *rest).splitlines()

    vae, reviews, latents = vaes[1], write_lines(tmp_path / "reviews.txt", REVIEWS), tmp_path / "latents.npy"
    assert printed("sample", vaes, "-n", 3, "--seed", 2) == vae.sample(3, seed=2)
    printed("embed", vaes, reviews, "--out", latents)
    assert printed("decode", vaes, latents) == vae.decode(vae.embed(REVIEWS))
    assert printed("reconstruct", vaes, REVIEWS[0]) == vae.reconstruct(REVIEWS[0])
    table = write_jsonl(tmp_path / "pairs.jsonl", rows := pairs(5))
    assert printed("caption", translators, table) == translators[1].caption([row["source"] for row in rows])
    assert "check its path" in without_torch("textvae", "sample", tmp_path / "mistyped", status=2)
    picture = pictures_of(scenes)[0]
    assert printed("caption", captioners, picture) == [f"{picture}\t{captioners[1].caption(picture)[0]}"]


def test_what_an_exported_model_cannot_do_gets_one_message(vaes, translators, textvae, tmp_path):
    vae, translator = (models[0].folder.path for models in (vaes, translators))
    for message, *words in (
        ("whose commands are sample, embed", "edit", vae, "a text", "--to", "positive"),
        ("whose commands are", "export", vae, "--out", tmp_path / "again"),
        ("no attributes", "sample", vae, "--label", "positive"),
        ("runs on the CPU", "sample", vae, "--device", "cuda"),
        ("is a captioner", "sample", translator),
        ("is a captioner, and this needs a text VAE", "embed", translator, "a text"),
        ("gives no --confidence", "caption", translator, "1 2", "--confidence"),
        ("samples with one beam", "caption", translator, "1 2", "--num-beams", 3, "--temperature", 1),
        ("too few tokens", "caption", translator, "1 2", "--num-beams", 256),
        ("Input 2 ('1 1", "caption", translator, "1 2", "1 " * 600),
    ):
        assert message in textvae(*words, status=2).err
    with pytest.raises(InputError, match="hf_textvae_runtime.load"):
        hf_textvae.load(vae)
    with pytest.raises(InputError, match="latents of 60 numbers"):
        vaes[0].decode([[1.0, 2.0]])


def test_a_graph_never_runs_beside_files_of_another_model(translators, captioners, translator_folder, tmp_path):
    def copy(name):
        return shutil.copytree(translators[0].folder.path, tmp_path / name)

    for name in ("decode_step.onnx", "encoder.onnx", "tokenizer.json"):
        shutil.copy(captioners[0].folder.path / name, folder := copy(name))
        with pytest.raises(InputError, match=f"{name} is damaged, or of another export"):
            hf_textvae_runtime.load(folder).caption("1 2")
    translators[1].save_pretrained(folder := copy("saved-over"))
    with pytest.raises(InputError, match="may not be of its weights"):
        hf_textvae_runtime.load(folder)
    ((folder := copy("lacking")) / "encoder.onnx").unlink()
    with pytest.raises(InputError, match="lacks encoder.onnx"):
        hf_textvae_runtime.load(folder)
    for content, message in (("{", "is damaged"), ('{"format_version": 99}', "later version")):
        (folder / "export.json").write_text(content)
        with pytest.raises(InputError, match=message):
            hf_textvae_runtime.load(folder)
    with pytest.raises(InputError, match="holds no exported model"):
        hf_textvae_runtime.load(translator_folder)


def test_int8_replaces_an_earlier_export_and_nothing_else(vaes, lm_folder, textvae, tmp_path):
    folder = shutil.copytree(vaes[0].folder.path, tmp_path / "out")
    (folder / "notes.txt").write_text("mine")
    assert "--overwrite" in textvae("export", lm_folder, "--out", folder, status=2).err
    assert "a folder of its own" in textvae("export", lm_folder, "--out", lm_folder, "--overwrite", status=2).err
    textvae("export", lm_folder, "--out", folder, "--int8", "--overwrite")
    assert {path.name for path in folder.iterdir()} == {
        "decode_step.onnx",
        "export.json",
        "notes.txt",
        "tokenizer.json",
    }
    assert b"MatMulInteger" in (folder / "decode_step.onnx").read_bytes()
    exported, lm = hf_textvae_runtime.load(folder), hf_textvae.load(lm_folder)
    assert 1e-4 < largest_difference(exported, lm.model, lm.processor) < 0.05
    assert len(set(exported.sample(20, seed=0))) > 15


def test_a_graph_that_differs_from_torch_is_not_kept(lm_folder, tmp_path, monkeypatch):
    def faulty_step(model):
        graph = right_step(model)
        step = graph.function
        graph.function = lambda inputs: step(inputs | {"parents": inputs["parents"] * 0})
        return graph

    right_step = contents.step_graph
    monkeypatch.setattr(contents, "step_graph", faulty_step)
    with pytest.raises(InputError, match="its graphs differ from torch"):
        hf_textvae.load(lm_folder).export(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_pretrained_encoder_with_its_own_tokenizer_and_a_mixture_prior(tiny, tmp_path):
    options = {"latent_size": 4, "prior_components": 3}
    tokenizer = hf_textvae.load(FIXTURES / "format_1" / "vae").tokenizer
    options["decoder"] = {"vocab_size": len(tokenizer), "hidden_size": 16, "num_hidden_layers": 1}
    model = randomised(hf_textvae.TextVAEModel.from_encoder_decoder_pretrained(tiny("roberta"), **options))
    model.prior.means.normal_()
    model.prior.scales.normal_()
    model.generation_config.update(max_new_tokens=6, do_sample=True, top_k=0, top_p=0.8)
    vae = TextVAE(model, hf_textvae.TextVAEProcessor(tokenizer, hf_textvae.encoder_tokenizer(tiny("roberta"))))
    assert vae.export(tmp_path / "out") < 1e-4
    exported = hf_textvae_runtime.load(tmp_path / "out")
    np.testing.assert_allclose(exported.embed(REVIEWS), vae.embed(REVIEWS), atol=1e-3)
    assert exported.sample(3, seed=0) == vae.sample(3, seed=0)


@pytest.mark.parametrize(
    ("fixture", "reason"),
    [
        ("format_2/lm", "a decoder of the kind"),
        ("format_3/lm", "mixer"),
        ("format_3/ngram", "a decoder of the kind"),
        ("format_3/autoencoder", "is an autoencoder"),
        ("format_4/t5", "a decoder of the kind t5"),
    ],
)
def test_other_decoders_are_refused(fixture, reason, textvae, tmp_path):
    assert reason in textvae("export", FIXTURES / fixture, "--out", tmp_path / "out", status=2).err
    assert not (tmp_path / "out").exists()


def test_what_a_graph_would_leave_out_is_refused(lm_folder, tmp_path, monkeypatch):
    lm = hf_textvae.load(lm_folder)
    lm.model.generation_config.repetition_penalty = 2.0
    with pytest.raises(InputError, match="repetition_penalty"):
        lm.export(tmp_path / "out")
    lm.model.blocks[0].register_forward_hook(lambda _, __, states: -states)
    with pytest.raises(InputError, match="hooks"):
        lm.export(tmp_path / "out")
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(InputError, match="pip install onnxscript"):
        lm.export(tmp_path / "out")
