import math

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from hf_textvae.data import synthetic
from hf_textvae.data.batching import plan_epoch
from hf_textvae.data.dataset import Examples, TokenRows
from hf_textvae.data.tokenizer import SPECIAL_TOKENS, train_tokenizer
from tests.helpers import BOS, EOS, PAD, texts

TRICKY = "<s> a </s> " + "".join(SPECIAL_TOKENS) + " \x00\x1b\r\n\t  नमस्ते 日本語 👩‍👩‍👧 e\u0301 <unk> <0x41> "


@pytest.fixture(scope="module", params=["bpe", "characters"])
def tokenizer(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    train_tokenizer(texts(200) + [TRICKY] * 50, request.param, 900, 512).save_pretrained(folder)
    return AutoTokenizer.from_pretrained(folder)


@given(st.text())
@example(TRICKY)
def test_any_text_round_trips_and_none_is_special(tokenizer, text):
    ids = tokenizer(text)["input_ids"]
    assert ids[0] == BOS and not {BOS, EOS, PAD} & set(ids[1:])
    assert tokenizer.decode(ids, skip_special_tokens=True) == text
    assert TokenRows.encode([text], tokenizer).flat.tolist() == ids


def test_words_are_one_token_each_and_unknown_ones_show():
    tokenizer = train_tokenizer(["the cat , <unk> sat"], "words", 100, 512)
    ids = tokenizer(" the  dog , <unk>")["input_ids"]
    assert (len(ids), tokenizer.decode(ids, skip_special_tokens=True)) == (5, " the <unk> , <unk>")


def test_a_batch_predicts_each_next_token_and_then_the_end():
    rows = TokenRows(np.array([BOS, 5, 6, BOS]), np.array([0, 3]), np.array([3, 1]), EOS, PAD)
    batch = Examples(rows).batch(np.array([1, 0]), torch.device("cpu"))
    assert batch.input_ids.tolist() == [[BOS, PAD, PAD], [BOS, 5, 6]]
    assert batch.targets.tolist() == [[EOS, -100, -100], [5, 6, EOS]]


@given(st.lists(st.integers(1, 60), min_size=1, max_size=200), st.integers(1, 400), st.integers(0, 5))
def test_an_epoch_holds_every_text_once_within_the_budget(lengths, budget, epoch):
    lengths = np.array(lengths)
    examples = Examples(TokenRows(np.zeros(0), np.zeros(len(lengths)), lengths, EOS, PAD))
    steps = plan_epoch(examples, budget, 3, seed=0, epoch=epoch)
    groups = [group for step in steps for group in step]
    assert sorted(np.concatenate(groups)) == list(range(len(lengths)))
    assert all(len(group) == 1 or len(group) * lengths[group].max() <= budget // 3 for group in groups)
    assert all(steps) and len(steps) == len(plan_epoch(examples, budget, 3, seed=0, epoch=epoch + 1))


def test_the_grammar_parses_what_it_draws_and_nothing_mixed():
    drawn = synthetic.generate(500)
    assert drawn == synthetic.generate(500) != synthetic.generate(500, seed=1)
    assert [synthetic.parse(review.text) for review in drawn] == drawn
    assert synthetic.parse("the soup seemed good and the waiter is friendly .") is None
    assert synthetic.parse("the soup seems good and the porter is friendly .") is None


def test_the_grammars_probabilities_are_those_of_its_draws():
    # 160 frames, 6 things, 6 degrees, 7 qualities
    assert synthetic.surprisal("the soup was very good .") == pytest.approx(math.log(160 * 6 * 6 * 7))
    drawn = texts(3000)
    surprisals = np.array([synthetic.surprisal(text) for text in drawn])
    assert surprisals.mean() == pytest.approx(synthetic.entropy(), abs=0.1)
    # Two draws coincide with probability E[p], which an ambiguous or skewed grammar would exceed.
    counts = np.unique(texts(30_000, seed=1), return_counts=True)[1]
    assert (counts * (counts - 1)).sum() / 30_000**2 == pytest.approx(np.exp(-surprisals).mean(), rel=0.1)
