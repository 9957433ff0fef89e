"""Small models, really trained once for the whole suite. Tests must not change their folders."""

from functools import cache

import pytest
import torch
from huggingface_hub import constants, hf_api
from hypothesis import settings

import hf_textvae
from hf_textvae.training import editor_init, sentence_encoders, seq2seq_init
from hf_textvae_cli.main import main
from tests.fake_hub import TOKEN, FakeHub
from tests.helpers import draw_scenes, pairs, reviews, texts
from tests.pretrained import save_family

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

torch.set_num_threads(1)  # tiny models gain nothing from more, and crawl with them on a busy machine


def pytest_addoption(parser):
    parser.addoption("--device", help="run tests/devices on this real device, and not on the pretend one")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.manual_seed(0)


@pytest.fixture(scope="session", autouse=True)
def plain_by_default():
    """So that no test downloads a sentence encoder unasked. Yields the real choice."""
    real = sentence_encoders.default_for
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sentence_encoders, "default_for", lambda texts: "scratch")
        patch.setattr(editor_init, "default_for", lambda texts: "scratch")
        patch.setattr(seq2seq_init, "default_for", lambda train: None)
        yield real


@pytest.fixture
def real_default(plain_by_default, monkeypatch):
    monkeypatch.setattr(sentence_encoders, "default_for", plain_by_default)


@pytest.fixture(scope="session")
def meaning_folder(tmp_path_factory):
    """Its sentence encoder is random, and so knows only which words a text has."""
    encoder = save_family("bert", tmp_path_factory.mktemp("words"), hidden_size=96, initializer_range=0.02)
    options = {"hidden_size": 64, "batch_tokens": 640, "meaning_size": 48, "latent_size": 60, "rate": 8}
    folder, cache = tmp_path_factory.mktemp("meaning"), tmp_path_factory.mktemp("features")
    options |= {"encoder": encoder, "label_column": "sentiment", "cache_dir": cache, "editor_steps": 500}
    vae = hf_textvae.load(hf_textvae.train(reviews(8000), folder, steps=700, quiet=True, **options).out)
    vae.model.config.provenance["data_was_counted"] = True  # as if its encoder had come from the Hub
    vae.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def exported_vae_folder(tmp_path_factory, meaning_folder):
    pytest.importorskip("onnxruntime")
    folder = tmp_path_factory.mktemp("meaning-onnx")
    hf_textvae.load(meaning_folder).export(folder)
    return folder


@pytest.fixture
def meaning_vae(meaning_folder):
    return hf_textvae.TextVAE.from_pretrained(meaning_folder)


@pytest.fixture(scope="session")
def vae_folder(tmp_path_factory):
    options = {"hidden_size": 64, "batch_tokens": 640, "latent_size": 16, "rate": 12, "label_column": "sentiment"}
    folder = tmp_path_factory.mktemp("vae")
    return hf_textvae.train(reviews(8000), folder, steps=700, editor="none", quiet=True, **options).out


@pytest.fixture(scope="session")
def lm_folder(tmp_path_factory):
    return hf_textvae.train(texts(3000), tmp_path_factory.mktemp("lm"), task="lm", steps=150, quiet=True).out


@pytest.fixture(scope="session")
def translator_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("translator")
    return hf_textvae.train(pairs(3000), folder, task="caption", steps=200, dropout=0, quiet=True).out


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    draw_scenes(folder / "train", 240)
    draw_scenes(folder / "test", 16, seed=1)
    return folder


@pytest.fixture(scope="session")
def captioner_folder(tmp_path_factory, scenes):
    folder = tmp_path_factory.mktemp("captioner")
    return hf_textvae.train(scenes, folder, task="caption", encoder="scratch", steps=160, dropout=0, quiet=True).out


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny random model of a pretrained family."""
    return cache(lambda family: save_family(family, tmp_path_factory.mktemp(family)))


@pytest.fixture
def vae(vae_folder):
    return hf_textvae.TextVAE.from_pretrained(vae_folder)


@pytest.fixture
def textvae(capsys):
    """Runs a command in this process, checks its exit status, and returns what it printed."""

    def run(*arguments, status=0):
        capsys.readouterr()
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed

    return run


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Points this process and its children at a fake Hub, so that nothing can reach the real one."""
    server = FakeHub()
    variables = {
        "HF_ENDPOINT": server.url,
        "HF_HOME": tmp_path / "hf",
        "HF_TOKEN": TOKEN,
        "HF_HUB_DISABLE_XET": 1,
        "NO_PROXY": "127.0.0.1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hf" / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    monkeypatch.setattr(hf_api.api, "endpoint", server.url)
    monkeypatch.setattr("transformers.utils.hub._hf_api", None)  # it keeps the address that it was made with
    yield server
    server.shutdown()
    server.server_close()
