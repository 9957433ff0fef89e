import math

import numpy as np
import pytest
import torch

import hf_textvae
from hf_textvae import Posterior
from hf_textvae.data import synthetic
from hf_textvae.data.dataset import Examples, TokenRows
from hf_textvae.evaluation.counting import counting_losses
from hf_textvae.evaluation.latent import active_units, latent_gain, linear_probe, mutual_information, others
from hf_textvae.evaluation.likelihood import importance_weighted, per_word_and_byte
from hf_textvae.inference.scoring import posteriors
from tests.helpers import BOS, EOS, PAD, random_vae, texts


def examples_of(rows):
    lengths = np.array([len(row) for row in rows])
    return Examples(TokenRows(np.concatenate(rows), lengths.cumsum() - lengths, lengths, EOS, PAD))


@torch.no_grad()
def test_importance_weighting_matches_numerical_integration():
    model, rows = random_vae(latent_size=1), [[BOS, 3, 4, 5], [BOS, 6, 7, 8, 9, 3]]
    model.to_code.weight *= 3
    model.to_posterior.weight *= 0.3
    model.to_posterior.bias[1] = 0.7  # a proposal wider than the prior, so that the weights have a finite variance
    model.prior.means += 0.5
    model.prior.scales *= 0.8
    grid = torch.linspace(-8, 8, 2001)[:, None]
    for row in rows:
        ids = torch.tensor([[*row, EOS]]).repeat(len(grid), 1)
        log_likelihood = -model(ids, labels=ids, latents=grid).reconstruction_loss
        copies = examples_of([row] * 100)
        codes = posteriors(model, copies)
        bounds = importance_weighted(model, copies, codes, samples=200)
        for estimate, (centre, spread) in ((bounds.nll, (0, 1)), (bounds.nll_fitted_prior, (0.5, 0.8))):
            log_prior = torch.distributions.Normal(centre, spread).log_prob(grid[:, 0])
            exact = -((log_likelihood + log_prior).logsumexp(0) + math.log(16 / 2000)).item()
            assert estimate.mean() == pytest.approx(exact, abs=0.04)
        weights = Posterior(codes.mean[:1], codes.logvar[:1]).log_prob(grid).softmax(0)
        assert bounds.elbo_nll.mean() == pytest.approx((codes.kl()[0] - weights @ log_likelihood).item(), abs=0.1)
        assert bounds.elbo_nll.mean() > bounds.nll.mean() + 0.3


@pytest.mark.parametrize("folder", ["vae_folder", "lm_folder"])
def test_no_estimate_falls_below_the_grammars_entropy(folder, request):
    figures = hf_textvae.evaluate(
        request.getfixturevalue(folder), texts(600, seed=9), samples=8, keep_training_texts=True
    )
    assert figures["texts"] == 600  # duplicates are kept
    for name in {"nll", "elbo_nll", "nll_fitted_prior"} & set(figures):
        assert synthetic.entropy() - figures[f"{name}_stderr"] < figures[name] < 2.5 * synthetic.entropy()


@pytest.mark.parametrize(("dimensions", "signal"), [(1, 3.0), (4, 1.0), (8, 0.0)])
def test_mutual_information_of_a_gaussian_channel(dimensions, signal):
    means = math.sqrt(signal * 0.25) * torch.randn(2000, dimensions, generator=torch.Generator().manual_seed(5))
    information, ceiling = mutual_information(Posterior(means, torch.full_like(means, math.log(0.25))))
    assert information == pytest.approx(dimensions / 2 * math.log1p(signal), abs=0.08)
    assert ceiling == pytest.approx(math.log(2000))


def test_mutual_information_stops_at_its_ceiling():
    information, ceiling = mutual_information(Posterior(100 * torch.randn(50, 8), torch.zeros(50, 8)))
    assert information == pytest.approx(ceiling)


def test_active_units_count_dimensions_whose_mean_varies():
    means = torch.randn(1000, 4) * torch.tensor([1, 0.2, 0.05, 0]) + 3
    assert active_units(Posterior(means, torch.zeros_like(means))) == 2


@torch.no_grad()
def test_a_decoder_that_ignores_its_code_gains_nothing():
    model, examples = random_vae(), examples_of([[BOS, 3, 4], [BOS, 5], [BOS, 6, 7]])
    assert np.abs(latent_gain(model, examples, posteriors(model, examples))).min() > 1e-3
    model.to_code.weight.zero_()
    assert not latent_gain(model, examples, posteriors(model, examples)).any()


@pytest.mark.parametrize("count", [2, 3, 50])
def test_a_swap_leaves_nothing_in_place(count):
    assert sorted(others(count)) == list(range(count)) and (others(count) != np.arange(count)).all()


def test_units_by_hand():
    figures = per_word_and_byte(np.array([6.0, 4.0]), ["a b", "é"], lossless=True)
    assert figures["perplexity_per_word"] == pytest.approx(math.exp(10 / 5))
    assert figures["bits_per_byte"] == pytest.approx(10 / math.log(2) / 5)
    assert per_word_and_byte(np.array([6.0, 4.0]), ["a b", "é"], lossless=False)["bits_per_byte"] is None


def test_counting_tells_order_from_frequency():
    rows = examples_of([[BOS, 3, 4, 5]] * 500).texts
    unigram, bigram = counting_losses(rows, rows, vocab_size=6)
    assert (unigram, bigram) == pytest.approx((math.log(4), 0), abs=0.01)


def test_the_probe_finds_only_what_is_there():
    means = np.random.default_rng(0).normal(size=(400, 3))
    assert linear_probe(means, [str(row[0] > 0) for row in means])["probe_accuracy"] > 0.95
    assert linear_probe(means, ["a", "b"] * 200)["probe_accuracy"] < 0.6
    assert linear_probe(means, list(map(str, range(400))))["probe_accuracy"] is None
