import json
import signal

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from transformers import AutoModel

import hf_textvae
from hf_textvae import InputError
from hf_textvae.baselines import train_autoencoder
from hf_textvae.data.readers.arrays import read_arrays
from hf_textvae.training.train import Stopped
from hf_textvae.training.trainer import Trainer


def blobs(count, seed=0):
    """Pictures of one spot: two numbers each, but far from any plane."""
    x, y = np.random.default_rng(seed).uniform(1, 5, (2, count, 1, 1))
    spots = np.exp(-((np.arange(7) - x) ** 2 + (np.arange(7)[:, None] - y) ** 2) / 2)
    return (255 * spots).astype(np.uint8)


def test_a_deep_code_beats_pca_and_serves_every_command(tmp_path, textvae):
    data, out, test = tmp_path / "a.npz", tmp_path / "model", blobs(100, seed=1)
    np.savez(data, x_train=blobs(600), x_test=test, y_test=["<b>left", "right"] * 50)
    assert (
        "below that of PCA"
        in textvae("baseline", "autoencoder", data, "--out", out, "--latent-size", 2, "--steps", 200).out
    )
    figures = json.loads(textvae("evaluate", out, data, "--json").out)
    assert figures["rows"] == 100 and figures["squared_error"] < figures["pca_squared_error"] / 4

    textvae("embed", out, data, "--out", tmp_path / "codes.npy")
    textvae("decode", out, tmp_path / "codes.npy", "--out", tmp_path / "back.npy")
    back = np.load(tmp_path / "back.npy")
    assert np.square(back - test / 255).sum((1, 2)).mean() == pytest.approx(figures["squared_error"], rel=1e-4)
    stock = AutoModel.from_pretrained(out)(torch.tensor(test / 255).float()).reconstruction
    np.testing.assert_allclose(stock.detach(), back, atol=1e-5)

    textvae("report", out, data, "--out", tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    assert page.count("<img") == 3 and page.count("<circle") == 200 and "<b>left" not in page
    assert "whose commands are" in textvae("sample", out, status=2).err
    assert "rows of shape [7, 7]" in textvae("evaluate", out, tmp_path / "codes.npy", status=2).err


def test_pca_is_that_of_the_training_rows_in_the_datas_own_units(tmp_path):
    train, held_out = (np.random.default_rng(seed).normal(1e4, np.arange(1, 7), (300, 6)) for seed in (0, 1))
    figures = train_autoencoder({"train": train, "validation": held_out}, tmp_path, latent_size=2, steps=100).figures
    pca = PCA(2).fit(train)
    plain = np.square(pca.inverse_transform(pca.transform(held_out)) - held_out).sum(1).mean()
    assert figures["pca_squared_error"] == pytest.approx(plain, rel=1e-3)
    assert figures["squared_error"] == pytest.approx(plain, rel=0.3)


@pytest.mark.parametrize("trained_on", [np.uint8, np.float32])
def test_the_type_of_an_array_never_changes_what_its_numbers_mean(trained_on, tmp_path):
    pixels = blobs(60)
    model = hf_textvae.load(train_autoencoder(pixels.astype(trained_on), tmp_path, latent_size=2, steps=2).out)
    for given in (pixels, pixels // 200):
        np.testing.assert_allclose(
            model.embed(given), model.embed(given / (255 if trained_on is np.uint8 else 1)), atol=1e-5
        )


def test_8_3_8_finds_a_binary_code(tmp_path):
    model = hf_textvae.load(train_autoencoder(np.eye(8), tmp_path, "plain", binary=True, latent_size=3, steps=1000).out)
    assert sorted(model.embed(np.eye(8)) @ [4, 2, 1]) == list(range(8))
    assert (model.reconstruct(np.eye(8)).round() == np.eye(8)).all()


def test_noise_is_removed(tmp_path):
    figures = train_autoencoder(blobs(600), tmp_path, "denoising", noise=0.2, latent_size=8, steps=150).figures
    assert figures["noisy_squared_error"] == pytest.approx(49 * 0.2**2, rel=0.1)
    assert figures["denoised_squared_error"] < figures["pca_denoised_squared_error"] < figures["noisy_squared_error"]


def test_a_variational_code_carries_its_rate(tmp_path):
    figures = train_autoencoder(blobs(2000), tmp_path, "variational", rate=3, latent_size=4, steps=400).figures
    assert figures["kl"] == pytest.approx(3, rel=0.12)


def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch):
    options, step = {"kind": "denoising", "latent_size": 2, "steps": 12}, Trainer.training_step
    whole = train_autoencoder(blobs(200), tmp_path / "a", **options).figures
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(
            Trainer,
            "training_step",
            lambda self: (step(self), self.state.step == 5 and signal.raise_signal(signal.SIGINT)),
        )
        train_autoencoder(blobs(200), tmp_path / "b", **options)
    with pytest.raises(InputError, match="the data is different"):
        train_autoencoder(blobs(200, seed=1), tmp_path / "b", resume=True, **options)
    assert train_autoencoder(blobs(200), tmp_path / "b", resume=True, **options).figures == whole


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.arange(9.0), {}, "rows of numbers"),
        (np.array([["a", "b"]]), {}, "rows of numbers"),
        ([[1, 2], [3]], {}, "not a NumPy array"),
        (np.array([[1, 2], [np.nan, 3]]), {}, "row 1: found NaN"),
        (np.ones((30, 4)), {}, "All rows are the same"),
        ({"x_test": np.eye(4)}, {}, "no array named x_train"),
        ("missing.npy", {}, "no file"),
        (np.eye(4), {"latent_size": 5}, "longer than a row"),
        (np.eye(4), {"noise": 0.1}, "needs `kind='denoising'`"),
        (np.eye(4), {"rate": 3}, "needs `kind='variational'`"),
        (np.eye(4), {"dropout": 0.1}, "no option `dropout`"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(data, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train_autoencoder(data, tmp_path / "a", **options)
    assert not (tmp_path / "a").exists()


def test_arrays_read_alike_however_they_were_saved(tmp_path):
    rows = np.arange(12.0).reshape(4, 3)
    np.save(tmp_path / "a.npy", np.asfortranarray(rows).astype(">f8"))
    np.savez_compressed(tmp_path / "b.npz", rows.astype(np.int16))
    np.savez(tmp_path / "c.npz", X_train=rows.astype(np.float16), X_test=-rows)
    np.savez(tmp_path / "d.npz", values=rows, y=np.array(list("abab"), object))
    for name in ("a.npy", "b.npz", "c.npz", "d.npz"):
        assert (read_arrays(tmp_path / name, "train").values == rows).all()
    np.save(tmp_path / "pickled.npy", np.array([{}, {}]))
    with pytest.raises(InputError, match="not a NumPy array"):
        read_arrays(tmp_path / "pickled.npy", "train")
