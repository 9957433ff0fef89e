"""Every fast path against a plain one, for every kind of model."""

from itertools import product

import pytest
import torch
from transformers import AutoModel

from hf_textvae.modeling import layers
from tests.cases import CLASSIC_KINDS, KINDS, NATIVE_KINDS, PROMPTS, Case
from tests.helpers import EOS, PAD, padded, until_end


@pytest.fixture(params=KINDS)
def case(request):
    with torch.no_grad():
        yield Case(request.param)


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("cache", [None, "static"])
def test_cached_equals_uncached(case, beams, cache):
    options = {"num_beams": beams, "return_dict_in_generate": True, "output_logits": True, "min_new_tokens": 6}
    cached, plain = case.generate(cache_implementation=cache, **options), case.generate(use_cache=False, **options)
    assert torch.equal(cached.sequences, plain.sequences)
    torch.testing.assert_close(cached.logits, plain.logits, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("beams", [1, 3])
def test_padded_batch_equals_each_alone(case, beams):
    alone = [case.generate([row], num_beams=beams)[0] for row in range(4)]
    # A pretrained encoder's tokenizer pads on the right, and BERT's positions depend on that.
    for side in {case.side, "right"} if case.is_captioner else ("left",):
        assert case.generate(side=side, num_beams=beams) == alone


def test_padding_leaves_the_logits_as_they_are(case):
    options = {"return_dict_in_generate": True, "output_logits": True, "max_new_tokens": 1}
    alone = torch.cat([case.generate([row], **options).logits[0] for row in range(4)])
    torch.testing.assert_close(case.generate(**options).logits[0], alone, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(alone[0], alone[1], atol=1e-2)


def test_one_beam_equals_greedy_by_hand(case):
    for row, found in enumerate(case.generate(num_beams=1)):
        written = []
        while len(written) < 8 and EOS not in written:
            written.append(case.logits(row, [*written, PAD])[-1].argmax().item())
        assert found == written


@pytest.mark.parametrize("kind", [*NATIVE_KINDS, *CLASSIC_KINDS, "vae:bert:gpt2", "text-attention:roberta:llama"])
@pytest.mark.parametrize("length_penalty", [0.0, 1.0])
@torch.no_grad()
def test_a_wide_beam_equals_exhaustive_search(kind, length_penalty):
    case = Case(kind, vocab_size=5)
    everything = {tuple(until_end(tokens)) for tokens in product(range(5), repeat=3)}
    scores = {tokens: case.log_prob(0, list(tokens)) / len(tokens) ** length_penalty for tokens in everything}
    expected = sorted(scores, key=scores.get, reverse=True)[:3]
    options = {
        "num_beams": 125,
        "num_return_sequences": 3,
        "max_new_tokens": 3,
        "early_stopping": "never",
        "length_penalty": length_penalty,
    }
    assert case.generate([0], **options) == [list(tokens) for tokens in expected]
    found = case.generate([0], return_dict_in_generate=True, output_scores=True, **options).sequences_scores
    assert found.tolist() == pytest.approx([scores[tokens] for tokens in expected], abs=1e-4)


def test_no_position_sees_the_future(case):
    one, other = case.logits(0, [3, 4, 5, 6, 7]), case.logits(0, [3, 4, 9, 8, 7])
    torch.testing.assert_close(one[:3], other[:3])
    assert torch.allclose(one[3], other[3], atol=1e-3) != case.reads_words


def test_reloaded_equals_saved(case, tmp_path):
    before, tokens = case.logits(0, [3, 4, 5]), case.generate(num_beams=2)
    weights = case.model.state_dict()
    case.model.save_pretrained(tmp_path)
    case.model, loading = AutoModel.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(loading.values())
    torch.testing.assert_close(case.model.state_dict(), weights, rtol=0, atol=0)
    torch.testing.assert_close(case.logits(0, [3, 4, 5]), before)
    assert case.generate(num_beams=2) == tokens
    if case.kind != "ngram":
        is_tied = case.model.get_output_embeddings().weight is case.model.get_input_embeddings().weight
        assert is_tied == case.model.get_decoder().config.tie_word_embeddings


def test_loss_equals_hand_computed_cross_entropy(case):
    written = [[3, 4, 5, EOS], [6, EOS]]
    inputs = case.inputs([0, 1])
    if case.is_captioner:
        labels = torch.tensor([written[0], written[1] + [-100, -100]])
    else:
        inputs |= padded([PROMPTS[row] + written[row] for row in (0, 1)], "right")
        labels = torch.tensor([[-100] * 5 + written[0], [-100] * 2 + written[1] + [-100] * 5])
    total = -sum(case.log_prob(row, written[row]) for row in (0, 1))
    assert case.model(**inputs, labels=labels).loss.item() == pytest.approx(total / 6, rel=1e-5)
    assert case.model(**inputs, labels=labels, num_items_in_batch=60).loss.item() == pytest.approx(total / 60, rel=1e-5)


def test_plain_attention_equals_the_fused_kernel(case, monkeypatch):
    options = {"return_dict_in_generate": True, "output_logits": True, "min_new_tokens": 8}
    plain = case.generate(**options).logits
    monkeypatch.setattr(layers, "SHORT_KEYS", 0)
    torch.testing.assert_close(case.generate(**options).logits, plain, atol=1e-4, rtol=1e-4)


def test_dropout_drops_its_share_and_keeps_the_mean():
    kept = layers.dropout(torch.ones(301, 333), 0.25, training=True)
    assert (kept == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    assert kept.mean().item() == pytest.approx(1, abs=0.01)
    assert layers.dropout(kept, 0.25, training=False) is kept
