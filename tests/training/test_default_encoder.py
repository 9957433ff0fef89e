"""The sentence encoder that a VAE gets, and the runs that have one."""

import signal
import socket

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file

import hf_textvae
from hf_textvae import InputError
from hf_textvae.training import defaults, sentence_encoders
from hf_textvae.training.train import Stopped
from hf_textvae.training.trainer import Trainer
from tests.helpers import TINY, texts, write_lines

ENGLISH = ["where is my order", "I can't log in to my account", "Cancel my Netflix subscription, ref. XJ-4471"]
OTHERS = {
    "German": ["Wo ist meine Bestellung?", "Ich kann mich nicht anmelden", "Bitte das Abo kündigen"],
    "Spanish": ["¿Dónde está mi pedido?", "No puedo entrar en mi cuenta", "Quiero cancelar la suscripción"],
    "Russian": ["где мой заказ", "я не могу войти", "отмените подписку"],
    "Chinese": ["我的订单在哪里", "我不能登录", "请取消订阅"],
    "mixed": [*ENGLISH, *ENGLISH, "Wo ist meine Bestellung?", "我不能登录"],
}


@pytest.mark.download
def test_the_multilingual_encoder_is_for_what_the_english_one_cannot_read(real_default):
    assert sentence_encoders.default_for(ENGLISH) == sentence_encoders.ENGLISH
    assert {name: sentence_encoders.default_for(given) for name, given in OTHERS.items()} == dict.fromkeys(
        OTHERS, sentence_encoders.MULTILINGUAL
    )


@pytest.mark.download
def test_the_default_finds_a_text_by_words_that_it_lacks(real_default, tmp_path):
    vae = hf_textvae.load(hf_textvae.train(texts(200), tmp_path, steps=2, **TINY).out)
    assert vae.similar(["my parcel has not arrived", "forgot password"], ENGLISH, 1) == [
        [(0, ENGLISH[0], pytest.approx(0.5, abs=0.4))],
        [(1, ENGLISH[1], pytest.approx(0.5, abs=0.4))],
    ]
    assert sentence_encoders.ENGLISH in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize("way", ["offline mode", "nothing listens", "not on the Hub"])
def test_without_the_hub_the_default_names_the_flag_that_needs_none(
    way, real_default, hub, textvae, tmp_path, monkeypatch
):
    data = write_lines(tmp_path / "texts.txt", texts(60))
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        if way == "nothing listens":
            address = f"http://127.0.0.1:{unused.getsockname()[1]}"
            monkeypatch.setattr(
                constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
            )
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", way == "offline mode")
        assert "--encoder scratch" in textvae("train", data, "--out", tmp_path / "m", status=2).err.splitlines()[-1]
        textvae("train", data, "--out", tmp_path / "m", "--steps", 1, "--encoder", "scratch")


@pytest.mark.parametrize(
    "options, sizes",
    [({}, (64, 16)), ({"latent_size": 2}, (2, 1)), ({"meaning_size": 5}, (53, 5)), ({"meaning_size": 0}, (128, 0))],
)
def test_latent_size_is_the_whole_latents(options, sizes, tiny, tmp_path):
    result = hf_textvae.train(texts(60), tmp_path, encoder=tiny("bert"), steps=2, **TINY, **options)
    vae = hf_textvae.load(tmp_path)
    assert not result.failed_steps and (vae.embed("soup").shape[1], vae.model.config.meaning_size) == sizes
    assert vae.model.config.format_version == (4 if sizes[1] else 2)
    assert (result.figures["nll"] is None) == bool(sizes[1]) and result.figures["nll_no_code"] > 0


@pytest.mark.parametrize(
    "options, message",
    [
        ({"meaning_size": 17}, "gives only 16 numbers"),
        ({"latent_size": 1}, "no room"),
        ({"meaning_size": 4, "encoder_tuning": "whole"}, "frozen encoder"),
        ({"meaning_size": 4, "encoder": "scratch"}, "no use without a pretrained"),
        ({"meaning_noise": 1, "encoder": "scratch"}, "no use unless the latent has a meaning"),
        ({"projection_learning_rate": 0.1}, "no use when the latent has a meaning"),
    ],
)
def test_options_that_clash_are_refused(options, message, tiny, tmp_path):
    with pytest.raises(InputError, match=message):
        hf_textvae.train(texts(60), tmp_path, steps=1, **{"encoder": tiny("bert")} | TINY | options)


def test_a_run_resumes_exactly_and_can_be_continued(tiny, tmp_path, monkeypatch):
    options = {"encoder": tiny("bert"), "steps": 12, "max_texts": 100, "meaning_size": 8, **TINY}
    hf_textvae.train(texts(200), tmp_path / "whole", **options)
    step = Trainer.training_step

    def interrupted(trainer):
        step(trainer)
        if trainer.state.step == 5:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(Trainer, "training_step", interrupted)
        hf_textvae.train(texts(200), tmp_path / "broken", **options)
    hf_textvae.train(texts(200), tmp_path / "broken", resume=True, **options)
    whole, resumed = (load_file(tmp_path / name / "model.safetensors") for name in ("whole", "broken"))
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)

    result = hf_textvae.train(texts(200, seed=1), tmp_path / "more", init=tmp_path / "whole", steps=3, quiet=True)
    more = load_file(result.out / "model.safetensors")
    changed = {name.split(".")[0] for name in whole if not torch.equal(whole[name], more[name])}
    assert not result.failed_steps and changed == {"encoder", "decoder", "to_code", "to_posterior", "no_code", "prior"}


def test_data_that_the_encoder_could_not_read_in_time_is_sampled(tiny, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(defaults, "readable_tokens", lambda *_: 0)
    hf_textvae.train(texts(1500), tmp_path, encoder=tiny("bert"), steps=1, **TINY | {"quiet": False})
    assert "It trains on 1,000 of the 1," in capsys.readouterr().err
    assert len(hf_textvae.load(tmp_path).training_hashes()) <= 1000


@pytest.mark.parametrize(
    "options, flags", [({"encoder": "scratch"}, "--encoder scratch"), ({"meaning_size": 0}, "--meaning-size 0")]
)
def test_the_next_command_keeps_the_kind_of_latent(options, flags, tiny, tmp_path):
    figures = hf_textvae.train(texts(300), tmp_path, steps=1, **{"encoder": tiny("bert")} | TINY | options).figures
    assert flags in figures["next_command"]
