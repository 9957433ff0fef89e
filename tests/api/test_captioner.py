import json

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoModel, BitImageProcessorPil, CLIPConfig, Dinov2Config, ResNetConfig, ViTConfig

import hf_textvae
from hf_textvae import Captioner, CaptionerModel, InputError
from hf_textvae.data.feature_cache import FeatureCache
from hf_textvae.inference.features import prepare_images
from hf_textvae.training.image_encoders import FOR_FEW
from tests.helpers import EOS, TINY, draw_scenes, pairs, until_end

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 32, "image_size": 224}
ENCODERS = {
    "dinov2": Dinov2Config(**SMALL),
    "vit": ViTConfig(**SMALL, intermediate_size=16),
    "clip": CLIPConfig(vision_config=SMALL | {"intermediate_size": 16}, text_config=SMALL | {"intermediate_size": 16}),
    "resnet": ResNetConfig(embedding_size=4, hidden_sizes=[8, 8], depths=[1, 1]),
}


@pytest.fixture
def captioner(captioner_folder):
    return Captioner.from_pretrained(captioner_folder)


@pytest.fixture
def translator(translator_folder):
    return Captioner.from_pretrained(translator_folder)


def saved_encoder(folder, family):
    AutoModel.from_config(ENCODERS[family]).save_pretrained(folder)
    BitImageProcessorPil().save_pretrained(folder)
    return folder


def test_scenes_are_described_in_order(captioner, scenes):
    rows = [json.loads(line) for line in (scenes / "test" / "metadata.jsonl").read_text().splitlines()]
    paths = [scenes / "test" / row["file_name"] for row in rows]
    written = captioner.caption(paths)
    assert sum(text in row["captions"] for text, row in zip(written, rows, strict=True)) >= 15
    assert captioner.caption([Image.open(path) for path in paths[:3]]) == written[:3]


def test_translation_keeps_the_order(translator):
    rows = pairs(40, seed=1)
    written = translator.caption([row["source"] for row in rows])
    assert sum(text == row["target"] for text, row in zip(written, rows, strict=True)) >= 34
    assert translator.caption([]) == []


def test_the_vector_bridge_learns_too(tmp_path):
    result = hf_textvae.train(pairs(2000), tmp_path, task="caption", bridge="vector", steps=100, **TINY)
    assert result.figures["source_gain"] > 3


def test_n_best_scores_are_the_texts_log_probabilities(translator):
    (candidates,) = translator.n_best("1 2 3", 3, length_penalty=0.0)
    written, scores = [candidate.text for candidate in candidates], [candidate.score for candidate in candidates]
    assert len(set(written)) == 3 and scores == sorted(scores, reverse=True)
    # A beam may spell its text in other tokens than the tokenizer does, and `score` is of the tokenizer's.
    inputs = translator.processor("1 2 3", return_tensors="pt")
    beams = translator.model.generate(**inputs, num_beams=5, num_return_sequences=3, length_penalty=0.0).tolist()
    usual = [
        until_end(beam)[:-1] == translator.tokenizer(text)["input_ids"]
        for beam, text in zip(beams, written, strict=True)
    ]
    assert sum(usual) >= 2
    assert np.isclose(translator.score("1 2 3", written), scores, atol=1e-3).tolist() == usual


def test_score_is_the_models_own_loss(captioner, scenes):
    image, text = scenes / "test" / "000.png", "a blue ball on the right"
    inputs = captioner.processor(image, text_target=text)
    assert inputs["labels"][0, -1] == EOS
    loss = captioner.model(**inputs).loss.item() * inputs["labels"].numel()
    assert captioner.score(image, text)[0] == pytest.approx(-loss, rel=1e-4)


def test_sampling_repeats_under_a_seed(translator):
    def draw(seed):
        return translator.caption(["1 2"] * 10, temperature=3.0, seed=seed)

    assert draw(0) == draw(0) != draw(1)


def test_a_model_that_never_ends_still_returns_text(translator):
    model = CaptionerModel(translator.model.config)
    model.generation_config = translator.model.generation_config
    with torch.no_grad():
        model.decoder.lm_head.bias[:259] = -1e4  # nor does it write lone bytes, which may decode to nothing
    for beams in (1, 5):
        assert all(Captioner(model, translator.processor).caption(["1 2", "3"], num_beams=beams))


def test_raw_encoder_outputs_are_bridged_and_left_as_they_are(captioner, scenes):
    model, inputs = captioner.model, captioner.processor(scenes / "test" / "000.png")
    for encoded in (model.get_encoder()(**inputs), model.encode(**inputs)):
        assert torch.equal(model.generate(encoder_outputs=encoded), model.generate(**inputs))
        assert len(encoded.last_hidden_state) == 1


def test_the_wrong_kind_of_input_is_named(captioner, translator, scenes):
    with pytest.raises(InputError, match="reads images, not text"):
        captioner.caption("a dog runs")
    with pytest.raises(InputError, match="missing.jpg: no such file"):
        captioner.caption("missing.jpg")
    for image in (scenes / "test" / "000.png", Image.new("RGB", (4, 4))):
        with pytest.raises(InputError, match="reads text"):
            translator.caption(image)
    with pytest.raises(InputError, match="reads images, not text"):
        captioner.model.generate(torch.tensor([[0, 5]]))
    with pytest.raises(InputError, match="reads text, not images"):
        translator.model.generate(pixel_values=torch.zeros(1, 3, 8, 8))


def check_frozen_encoder(name, tmp_path):
    """Trains on it, and holds the saved copy and the cached features to the original."""
    draw_scenes(tmp_path / "data", 20)
    hf_textvae.train(tmp_path / "data", tmp_path / "out", task="caption", encoder=name, steps=3, **TINY)
    captioner, image = Captioner.from_pretrained(tmp_path / "out"), str(tmp_path / "data" / "000.png")
    pixels = captioner.processor(image)["pixel_values"]
    with torch.no_grad():
        stock = AutoModel.from_pretrained(name)
        original = getattr(stock, "vision_model", stock)(pixel_values=pixels).last_hidden_state
        torch.testing.assert_close(captioner.model.encoder(pixel_values=pixels).last_hidden_state, original)
    cache = FeatureCache(None, captioner.model, captioner.processor)
    stored = torch.from_numpy(cache.load(cache.file_for(image)))[None]
    torch.testing.assert_close(stored, captioner.model.image_features(pixels), atol=1e-3, rtol=1e-3)
    assert torch.equal(captioner.model.generate(features=stored), captioner.model.generate(pixels))
    assert not any(
        str(tmp_path).encode() in path.read_bytes() for path in (tmp_path / "out").iterdir() if path.is_file()
    )


@pytest.mark.parametrize("family", ENCODERS)
def test_each_family_of_image_encoder(family, tmp_path):
    check_frozen_encoder(saved_encoder(tmp_path / "encoder", family), tmp_path)


@pytest.mark.download
@pytest.mark.parametrize(
    "name", ["facebook/dinov2-small", "microsoft/resnet-50", "google/vit-base-patch16-224", FOR_FEW]
)
def test_real_image_encoders(name, tmp_path):
    check_frozen_encoder(name, tmp_path)


def test_features_are_reused_and_cannot_go_stale(tmp_path, monkeypatch):
    draw_scenes(data := tmp_path / "data", 20)
    computed, features = [], CaptionerModel.image_features
    monkeypatch.setattr(
        CaptionerModel,
        "image_features",
        lambda self, pixels, trace=None: computed.extend(() if trace else pixels) or features(self, pixels),
    )
    encoder = saved_encoder(tmp_path / "encoder", "dinov2")
    options = {"task": "caption", "encoder": encoder, "steps": 1, "bridge": "vector", "overwrite": True, **TINY}
    for seed in (0, 1):
        hf_textvae.train(data, tmp_path / "out", seed=seed, **options)
    assert len(computed) == 20

    captioner, images = Captioner.from_pretrained(tmp_path / "out"), [str(path) for path in sorted(data.glob("*.png"))]

    def newly_computed():
        computed.clear()
        prepare_images(
            captioner.model, captioner.processor, images, FeatureCache(None, captioner.model, captioner.processor)
        )
        return len(computed)

    Image.new("RGB", (9, 9)).save(images[0])
    FeatureCache(None, captioner.model, captioner.processor).file_for(images[1]).write_bytes(b"damaged")
    assert newly_computed() == 2
    captioner.processor.image_processor.image_mean = [0.1] * 3
    assert newly_computed() == 20
    next(captioner.model.encoder.parameters()).data += 1
    assert newly_computed() == 20


def test_an_unfit_encoder_is_named(tmp_path, scenes, lm_folder):
    with pytest.raises(InputError, match="not an image encoder"):
        hf_textvae.train(scenes, tmp_path, task="caption", encoder=lm_folder)
    with pytest.raises(InputError, match="Pass `task='caption'`"):
        hf_textvae.train(scenes, tmp_path)
