"""Which device is taken, and that the pretend one catches what a real one would."""

from datetime import timedelta

import pytest
import torch
from torch.nn import functional as F

import hf_textvae
from hf_textvae import InputError
from hf_textvae.inference.devices import choose_device
from hf_textvae.modeling.bridge import pool_image
from hf_textvae.modeling.prior import MixturePrior
from hf_textvae.training import processes
from hf_textvae.training.defaults import nominal_flops
from tests.devices.pretend import DeviceError, pretend_device
from tests.helpers import TINY, texts


def test_cuda_is_taken_if_present_and_mps_only_if_asked_for(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pretend_device():
        assert (choose_device().type, choose_device("mps").type) == ("cpu", "mps")
    with pytest.raises(InputError, match="finds no device cuda"):
        choose_device("cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert (choose_device().type, choose_device("cpu").type) == ("cuda", "cpu")


def test_a_run_ignores_the_device_that_accelerate_would_take_and_waits_long_for_others(tmp_path, monkeypatch):
    made = []

    class OnAMac(processes.Accelerator):
        device = torch.device("mps")

        def __init__(self, **options):
            super().__init__(**options)
            made.append(self)

    monkeypatch.setattr(processes, "Accelerator", OnAMac)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    hf_textvae.train(texts(60), tmp_path, steps=2, **TINY)
    assert "CPU" in hf_textvae.load(tmp_path).model.config.training_summary["device"]
    assert made[0].init_handler.timeout >= timedelta(hours=24)


def test_only_cuda_gets_a_larger_model():
    cpu, mps, cuda = (nominal_flops(torch.device(name), 1) for name in ("cpu", "mps", "cuda"))
    assert cpu == mps < cuda


@pytest.mark.parametrize(("side", "cells"), [(7, 4), (16, 4), (4, 5), (3, 1)])
def test_pooling_by_matrices_is_adaptive_pooling(side, cells):
    states = torch.randn(2, 3, side, side + 1)
    torch.testing.assert_close(pool_image(states, cells)[:, 1:], F.adaptive_avg_pool2d(states, cells).flatten(2).mT)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(3),
        lambda there: torch.cat([there, torch.ones(3)]),
        lambda there: (there * 2)[:2].numpy(),
        lambda there: torch.ones(3)[there > 0],
        lambda there: torch.nn.Linear(3, 3)(there),
        lambda there: torch.zeros(()).add_(there.sum()),
        lambda there: there.double(),
        lambda there: torch.randn(3, device=there.device, generator=torch.Generator()),
        lambda there: there.long().random_(-(2**63), None),
        lambda there: F.adaptive_avg_pool1d(there[None], 2),
    ],
)
def test_the_pretend_device_enforces_torchs_rules(mistake):
    with pretend_device():
        there = torch.ones(3).to("mps")
        assert (there[torch.tensor([0, 1])] * torch.tensor(2.0)).cpu().numpy().tolist() == [2, 2]
        with pytest.raises(DeviceError):
            mistake(there)


def test_the_pretend_device_catches_faults_planted_in_a_run(tmp_path, monkeypatch):
    options = {"steps": 2, "device": "mps", **TINY}
    monkeypatch.setattr(MixturePrior, "fit", lambda self, codes, generator: codes.mean[0] - self.means)
    with pretend_device(), pytest.warns(UserWarning, match="fitting the prior failed.*same device"):
        hf_textvae.train(texts(60), tmp_path / "a", **options)
    clip = torch.nn.utils.clip_grad_norm_
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", lambda *args: clip(*args, foreach=True))
    with pretend_device(), pytest.raises(RuntimeError, match="foreach=True was passed"):
        hf_textvae.train(texts(60), tmp_path / "b", **options)
