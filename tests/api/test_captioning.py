"""Steering a captioner's search, and what is fitted to it when training ends."""

import json
import shutil
from functools import partial
from itertools import cycle

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.sparse import csr_array
from sklearn.datasets import load_sample_images
from tokenizers.pre_tokenizers import ByteLevel
from transformers import GenerationConfig, pipeline

import hf_textvae
from hf_textvae import InputError
from hf_textvae.data.words import has_repeats, plain_words
from hf_textvae.inference.banned_words import BannedWordsProcessor
from hf_textvae.inference.captioning import decode_sources, prepare_sources
from hf_textvae.inference.confidence import Reading
from hf_textvae.inference.decoding import generation_kwargs
from hf_textvae.training import consensus as fitting
from hf_textvae.training import image_encoders
from hf_textvae.training.confidence import fit_scale, usual_sources
from hf_textvae.training.search_tuning import Setting, best_setting, texts_by_setting, usual_blocking, usual_setting
from hf_textvae_runtime import consensus
from tests.api.test_captioner import saved_encoder
from tests.helpers import TINY, draw_scenes, pairs, write_jsonl


@pytest.fixture
def translator(translator_folder):
    return hf_textvae.load(translator_folder)


@pytest.mark.parametrize("search", [{}, {"num_beams": 1}, {"temperature": 1.5, "seed": 0}], ids=str)
def test_banned_words_are_never_written(translator, search):
    sources = [row["source"] for row in pairs(40, seed=2)]
    assert "zwei" in plain_words(" ".join(translator.caption(sources, **search)))
    written = translator.caption(sources, banned_words=["ZWEI", "drei  vier"], **search)
    assert not any("zwei" in plain_words(text) or "drei vier" in text for text in written)
    assert any("drei" in plain_words(text) for text in written)


@pytest.mark.parametrize(
    ("word", "before", "is_banned"),
    [("zwei", "eins zwe", True), ("wei", "eins zwe", False), ("zwei", "zwei e", False), ("北i", "在北", True)],
)
def test_a_banned_word_cannot_be_spelt_out_but_may_be_part_of_another(translator, word, before, is_banned):
    tokenizer = translator.tokenizer
    bytewise = [token for letter in before for token in tokenizer.backend_tokenizer.model.tokenize(_bytes(letter))]
    scores, last = torch.zeros(1, len(tokenizer)), tokenizer.convert_tokens_to_ids("i")
    scores[0, last] = 1
    processor = BannedWordsProcessor([word], tokenizer.backend_tokenizer, num_beams=1, do_sample=False)
    steered = processor(torch.tensor([[t.id for t in bytewise]]), scores)
    assert steered[0, last].isinf() == is_banned


def _bytes(letter):
    return ByteLevel(add_prefix_space=False).pre_tokenize_str(letter)[0][0]


def test_a_prefix_and_repeat_blocking_are_obeyed(translator, translator_folder, textvae):
    assert translator.caption(["1 2 3", "4 2"], prefix="sieben")[0].startswith("sieben ")
    assert translator.caption("5 5 5") == ["fünf fünf fünf"]
    assert translator.caption("5 5 5", no_repeat_ngram_size=1) != ["fünf fünf fünf"]
    options = ("--prefix", "null", "--banned-words", "zwei, drei", "--no-repeat-ngram-size", 1)
    written = textvae("caption", translator_folder, "1 2 3", *options).out
    assert (
        written
        == translator.caption("1 2 3", prefix="null", banned_words=["zwei", "drei"], no_repeat_ngram_size=1)[0] + "\n"
    )
    for bad in ({"banned_words": [" "]}, {"prefix": 3}, {"no_repeat_ngram_size": -1}, {"prefix": "eins " * 600}):
        with pytest.raises(InputError, match=next(iter(bad))):
            translator.caption("1 2", **bad)


def test_the_pipeline_takes_options_wherever_they_are_given(translator_folder):
    options = {"num_beams": 8, "num_return_sequences": 7}
    write = partial(pipeline, "textvae-caption", model=str(translator_folder))
    found = (
        write(**options)("1 2"),
        write()("1 2", **options),
        write()("1 2", generation_config=GenerationConfig(**options, max_new_tokens=9)),
    )
    assert [len(own) for own in found] == [7, 7, 7]
    assert write(num_beams=1)("1 2") == [{"generated_text": "eins zwei"}]


def test_one_search_gives_what_a_search_for_each_setting_does(translator):
    model, rows = translator.model, [row["source"] for row in pairs(20, seed=3)] + ["5 5 5 5", "1 2 1 2", "7 " * 9]
    sources = prepare_sources(model, translator.processor, rows)
    found = texts_by_setting(model, translator.tokenizer, sources)
    assert found[Setting(1.0, 0)] != found[Setting(1.0, 2)]
    for setting, texts in found.items():
        plain = decode_sources(model, translator.tokenizer, sources, generation_kwargs(5, **setting._asdict()))
        assert sum(text != own[0].text for text, own in zip(texts, plain, strict=True)) <= 1  # they may stop apart


def test_settings_follow_peoples_texts_until_held_out_data_says_otherwise():
    assert [usual_blocking([[1, 2, 3, 4]] * 9 + [[1, 2, 1, 2]], of_images) for of_images in (True, False)] == [2, 3]
    assert usual_blocking([[1] * 9], True) == 0
    by_length = {Setting(step / 4, 2): ["word " * (4 + step)] for step in range(-4, 9)}
    assert usual_setting(by_length, [["word " * 7]], 2, condenses=True) == Setting(0.5, 2)
    assert usual_setting(by_length, [["word " * 7]], 2, condenses=False) == Setting(0.75, 2)

    def best(gains):
        texts = {"usual": ["0"] * len(gains), "other": list(map(str, gains))}
        return best_setting(texts, lambda own: np.array(own, float), "usual")

    assert [best(gains) for gains in ([0, 0, 0], [5, -4, 0], [1, 2, 1])] == ["usual", "usual", "other"]
    looping = {"usual": ["a cat on a cat"] * 5, "blocked": ["a cat on a mat"] * 5}
    assert best_setting(looping, lambda own: np.ones(5), "usual") == "blocked"
    assert best_setting(looping, lambda own: np.ones(5), "usual", may_repeat=np.ones(5, bool)) == "usual"


def test_the_chosen_search_is_saved(captioner_folder, translator_folder):
    saved = [
        json.loads((folder / "generation_config.json").read_text()) for folder in (captioner_folder, translator_folder)
    ]
    assert [own["no_repeat_ngram_size"] for own in saved] == [2, 0]
    assert all(-1 <= own["length_penalty"] <= 2 for own in saved)


def test_a_strange_picture_is_flagged(captioner_folder, scenes, tmp_path, textvae):
    Image.new("RGB", (64, 64)).save(black := tmp_path / "black.png")
    *usual, strange = hf_textvae.load(captioner_folder).caption_in_detail([*sorted(scenes.glob("test/*.png")), black])
    assert strange.unfamiliar and strange.confidence == 0
    assert not any(one.unfamiliar for one in usual) and np.median([one.confidence for one in usual]) > 0.8
    row = json.loads(textvae("caption", captioner_folder, black, "--confidence", "--format", "jsonl").out)
    assert (row["confidence"], row["unfamiliar"], row["caption"]) == (0, True, strange.text)


def test_confidence_is_calibrated_on_fresh_data():
    chance, mixing = np.random.default_rng(0), torch.randn(3, 20)

    def draw(count):
        fluency = -chance.exponential(1.0, count)
        pooled = torch.randn(count, 3) @ mixing + 0.1 * torch.randn(count, 20)
        return Reading(fluency, pooled), chance.binomial(8, 1 / (1 + np.exp(-2 * fluency - 1))) / 8

    usual = usual_sources(draw(200)[0].pooled)
    scale, (fresh, overlaps) = fit_scale(usual, *draw(1000)), draw(4000)
    expected = scale.expected_overlap(fresh.fluency)
    for rows in np.array_split(expected.argsort(), 4):
        assert expected[rows].mean() == pytest.approx(overlaps[rows].mean(), abs=0.04)
    assert (usual.distances(fresh.pooled) > scale.max_distance).mean() < 0.02
    assert (usual.distances(2 * torch.randn(100, 20)) > scale.max_distance).mean() > 0.98


def test_confidence_goes_with_the_weights_and_needs_its_file(translator, translator_folder, tmp_path):
    lacking = shutil.copytree(translator_folder, tmp_path / "m", ignore=shutil.ignore_patterns("sources-*"))
    assert hf_textvae.load(lacking).caption("1 2") == ["eins zwei"]
    with torch.no_grad():
        translator.model.decoder.lm_head.bias += 1
    with pytest.raises(InputError, match="no scale for confidence"):
        hf_textvae.load(lacking).caption_in_detail("1 2")
    with pytest.raises(InputError, match="no scale for confidence"), pytest.warns(match="changed"):
        translator.caption_in_detail("1 2")


def test_consensus_is_a_plain_ridge_regression():
    colours, kinds = ["red", "green", "blue"], torch.arange(60) % 3
    pooled = torch.eye(3, 12)[kinds] + 0.1 * torch.randn(60, 12)
    captions = [[f"a {colours[kind]} ball", f"one {colours[kind]} ball"] for kind in kinds]
    fitted, texts = fitting.fit_consensus(pooled, captions), [f"a {colour} ball" for colour in colours]
    found = fitted.agreement(pooled[:3].numpy(), texts * 3)
    assert found.argmax(1).tolist() == [0, 1, 2]

    def vectors(texts):
        return csr_array(fitted.phrases.entries(texts), shape=(len(texts), len(fitted.phrases.keys))).toarray()

    inputs = torch.nn.functional.normalize(pooled - pooled.mean(0)).double().numpy()
    targets = np.stack([vectors(own).mean(0) for own in captions])
    ridge = np.linalg.solve(inputs.T @ inputs + fitting.RIDGE * np.eye(12), inputs.T @ (targets - targets.mean(0)))
    plain = (inputs[:3] @ ridge + targets.mean(0)) @ vectors(texts).T
    np.testing.assert_allclose(found, plain, atol=5e-3)
    once, twice, unknown = fitted.agreement(pooled[:1].numpy(), ["a red ball", "a red ball a red ball", ""])[0]
    assert once > twice > unknown == 0
    assert fitting.fit_consensus(pooled[:2], [["one"], ["two"]]) is None


def test_a_frozen_encoders_beams_are_ranked_alike_by_every_interface(tmp_path, monkeypatch):
    rows = draw_scenes(data := tmp_path / "data", 96)
    write_jsonl(data / "metadata.jsonl", [row | {"captions": row["captions"][0].split()[1] + " shape"} for row in rows])
    monkeypatch.setattr(image_encoders, "FOR_FEW", str(saved_encoder(tmp_path / "clip", "clip")))
    monkeypatch.setattr(consensus, "BEAMS", 12)
    result = hf_textvae.train(data, tmp_path / "m", task="caption", steps=30, **TINY)
    captioner, images = hf_textvae.load(result.out), [str(data / row["file_name"]) for row in rows[:16]]
    assert "12 beams ranked by consensus" in result.figures["protocol"]
    assert {name.split("-")[0] for name in captioner.files_to_push()} >= {"consensus", "sources"}
    written = captioner.caption(images)
    assert [own[0].text for own in captioner.n_best(images, 2)] == written
    assert [own[0]["generated_text"] for own in pipeline("textvae-caption", model=str(result.out))(images)] == written
    assert not any(has_repeats(plain_words(text), 2) for text in written)
    scores = [own[0].score for own in captioner.n_best(images, 2)]
    captioner.model.config.consensus = None
    assert np.all(np.array(scores) > [own[0].score for own in captioner.n_best(images, 2, num_beams=12)])


@pytest.mark.download
def test_the_default_encoder_finds_a_blank_picture_unfamiliar(tmp_path):
    data, chance = tmp_path / "data", np.random.default_rng(0)
    rows = draw_scenes(data, 80)
    for row, photograph in zip(rows, cycle(load_sample_images().images)):
        top, left = chance.integers(0, 200), chance.integers(0, 400)
        Image.fromarray(photograph[top : top + 224, left : left + 224]).save(data / row["file_name"])
    captioner = hf_textvae.load(hf_textvae.train(data, tmp_path / "m", task="caption", steps=2, **TINY).out)
    found = captioner.caption_in_detail([Image.new("RGB", (64, 64)), data / "000.png"], num_beams=1)
    assert [one.unfamiliar for one in found] == [True, False]
