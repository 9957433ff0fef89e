"""What sets each mixer apart. Caches, padding and search are in test_equivalence.py."""

import pytest
import torch
from torch.nn import functional as F

import hf_textvae
from hf_textvae import DecoderConfig, DecoderForCausalLM, InputError, TextEncoderConfig, TextVAEConfig
from hf_textvae.modeling.configuration import MIXERS
from hf_textvae.modeling.encoders import TextEncoder
from hf_textvae.modeling.layers import Context
from hf_textvae.modeling.mixers import CausalConvolution
from tests.cases import Case
from tests.helpers import BOS, TINY, pairs, randomised, stack, texts


@pytest.mark.parametrize(
    ("options", "reach"),
    [
        ({"mixer": "feedforward"}, 4),
        ({"mixer": "feedforward", "window": 2, "num_hidden_layers": 3}, 2),
        ({"mixer": "convolution"}, 7),
        ({"mixer": "convolution", "dilation": 1}, 5),
        ({"window": 2, "num_hidden_layers": 1}, 2),
        ({"window": 2}, 3),
        ({"mixer": "code-only"}, 0),
        ({"mixer": "gru"}, 9),
    ],
)
@torch.no_grad()
def test_a_decoder_reads_just_as_far_as_it_says(options, reach):
    model = randomised(DecoderForCausalLM(DecoderConfig(**stack() | options)))
    changed = model(3 + torch.eye(9, dtype=torch.long)).logits[:, -1]
    moves = (changed - model(torch.full((1, 9), 3)).logits[:, -1]).abs().amax(1) > 1e-5
    assert moves.tolist() == [False] * (9 - reach) + [True] * reach


def test_the_convolution_equals_torchs():
    layer, states = randomised(CausalConvolution(DecoderConfig(**stack()), 0, 3, 2)), torch.randn(2, 7, 16)
    kernel = layer.filters.weight.unflatten(1, (3, 16)).flip(1).mT
    plain = F.conv1d(F.pad(states.mT, (4, 0)), kernel, dilation=2).mT
    torch.testing.assert_close(layer(states, Context(None)), layer.output(plain.relu()))


@pytest.mark.parametrize("mixer", ["elman", "gru", "lstm"])
def test_a_recurrent_encoder_reads_both_ways_and_skips_what_is_masked(mixer):
    encoder = randomised(TextEncoder(TextEncoderConfig(**stack(), mixer=mixer)))
    mask = torch.tensor([[0, 1, 1, 0, 1, 0]])
    holed = encoder(torch.tensor([[9, BOS, 3, 9, 4, 9]]), mask).last_hidden_state[mask.bool()]
    whole, other = encoder(torch.tensor([[BOS, 3, 4], [BOS, 3, 5]])).last_hidden_state
    torch.testing.assert_close(holed, whole)
    assert not torch.allclose(whole[0], other[0], atol=1e-3)


@pytest.mark.parametrize("kind", ["lm/lstm", "lm/convolution", "ngram"])
def test_a_cache_can_be_rolled_back(kind):
    model, ids = Case(kind).model, torch.tensor([[BOS, 3, 4, 5, 6, 7]])
    cache = model(torch.tensor([[BOS, 3, 4, 9, 9]]), use_cache=True).cache
    cache.crop(-2)
    torch.testing.assert_close(model(ids[:, 3:], cache=cache).logits, model(ids).logits[:, 3:], atol=1e-4, rtol=1e-4)


def test_only_models_that_need_it_take_the_new_format():
    parts = [{}, {"decoder": {"window": 2}}, {"decoder": {"mixer": "gru"}}, {"encoder": {"mixer": "lstm"}}]
    assert [TextVAEConfig(**part).format_version for part in parts] == [1, 3, 3, 3]


@pytest.mark.parametrize("mixer", MIXERS[1:])
def test_every_mixer_learns(mixer, tmp_path):
    figures = hf_textvae.train(texts(400), tmp_path, task="lm", mixer=mixer, steps=40, **TINY).figures
    model = hf_textvae.load(tmp_path).model
    # Positions alone tell little.
    share = 1.0 if mixer == "code-only" else 0.85
    assert (
        figures["nll"] * figures["texts"] / figures["tokens"]
        < share * model.config.training_summary["unigram_per_token"]
    )
    assert model.config.mixer == mixer and f"--mixer={mixer}" in (tmp_path / "README.md").read_text()


def test_a_recurrent_translator_learns_and_can_be_continued(tmp_path):
    options = {"task": "caption", "batch_tokens": 512, "dropout": 0, "quiet": True}
    shape = {"mixer": "lstm", "encoder_mixer": "gru", "bridge": "vector", "hidden_size": 48, "heads": 2}
    assert hf_textvae.train(pairs(1500), tmp_path / "a", steps=120, **shape, **options).figures["source_gain"] > 5
    more = hf_textvae.train(pairs(99), tmp_path / "b", steps=2, init=tmp_path / "a", **options)
    assert hf_textvae.load(more.out).model.config.training_summary["settings"]["encoder_mixer"] == "gru"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mixer": "lstm", "window": 2}, "`window` has no use with a recurrent mixer"),
        ({"dilation": 3}, "`dilation` has no use"),
        ({"mixer": "gru+attention", "decoder_layers": 1}, "two layers"),
        ({"encoder_mixer": "convolution"}, "one of attention, elman"),
        ({"negatives": 0, "negatives_loss": "nce"}, "`negatives_loss` has no use"),
    ],
)
def test_options_that_do_not_fit_are_named(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        hf_textvae.train(texts(60), tmp_path, steps=1, **TINY, **options)
