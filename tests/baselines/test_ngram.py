import json
import math
import shutil
from collections import Counter, defaultdict

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM, pipeline

import hf_textvae
from hf_textvae import InputError
from hf_textvae.baselines import build_ngram
from hf_textvae.data.dataset import Examples
from hf_textvae.evaluation.kneser_ney import count_ngrams, discounts
from hf_textvae.inference.scoring import sequence_losses
from tests.helpers import BOS, EOS, PAD, TINY, Vocabulary, reviews, texts, token_rows, write_jsonl, write_lines

SIZE = 9
CORPUS = st.lists(st.lists(st.integers(3, SIZE - 1), min_size=1, max_size=7), min_size=1, max_size=40)


def textbook(rows, order):
    """p(token | context) by the recursion of Chen and Goodman, on dictionaries."""
    raw = Counter(
        tuple(row[end - size : end])
        for row in rows
        for end in range(2, len(row) + 1)
        for size in range(1, min(order, end) + 1)
    )
    before = Counter(gram[1:] for gram in raw)
    counts = {gram: count if len(gram) == order or gram[0] == BOS else before[gram] for gram, count in raw.items()}
    taken = {
        size: discounts(np.array([counts[gram] for gram in counts if len(gram) == size], int))
        for size in range(1, order + 1)
    }
    after = defaultdict(dict)
    for gram, count in counts.items():
        after[gram[:-1]][gram[-1]] = count

    def probability(context, token):
        lower = probability(context[1:], token) if context else (token not in (BOS, PAD)) / (SIZE - 2)
        if not (seen := after[context]):
            return lower
        less = {word: taken[len(context) + 1][min(count, 3)] for word, count in seen.items()}
        return (seen.get(token, 0) - less.get(token, 0) + sum(less.values()) * lower) / sum(seen.values())

    return probability


@settings(max_examples=30)
@given(CORPUS, st.integers(1, 6), st.lists(st.integers(3, SIZE - 1), max_size=6))
def test_probabilities_are_the_textbooks_and_sum_to_one(corpus, order, unseen):
    model = count_ngrams(token_rows([[BOS, *row] for row in corpus]), Vocabulary(SIZE), order)
    plain = textbook([[BOS, *row, EOS] for row in corpus], order)
    for text in ([BOS, *corpus[0]], [BOS, *unseen]):
        found = model(torch.tensor([text])).logits[0].exp()
        contexts = [tuple(text[max(end - order + 1, 0) : end]) for end in range(1, len(text) + 1)]
        expected = torch.tensor([[plain(context, token) for token in range(SIZE)] for context in contexts]).float()
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(found.sum(1), torch.ones(len(text)))
        loss = -expected[range(len(text)), [*text[1:], EOS]].log().sum().item()
        assert sequence_losses(model, Examples(token_rows([text, [BOS] + [3] * 9])))[0] == pytest.approx(loss, abs=1e-4)


def test_discounts_follow_the_counts_of_counts():
    counts = np.repeat([0, 1, 2, 3, 4, 9], [7, 100, 50, 20, 10, 5])  # Y is 100 / (100 + 2 * 50)
    assert discounts(counts).tolist() == pytest.approx([0, 1 - 50 / 100, 2 - 1.5 * 20 / 50, 3 - 2 * 10 / 20])


def test_one_token_may_start_end_and_pad():
    rows = [[3, 4], [3, 5, 4], [4]]
    apart = count_ngrams(token_rows([[BOS, *row] for row in rows]), Vocabulary(6), 3)
    shared = count_ngrams(token_rows([[0, *row] for row in rows], eos=0), Vocabulary(6, 0, 0, 0), 3)
    one, other = (model(torch.tensor([[0, 3, 4]])).logits[0].exp() for model in (apart, shared))
    torch.testing.assert_close(other.sum(1), torch.ones(3))
    assert other[2, 0].item() == pytest.approx(one[2, EOS].item(), abs=0.02)


def test_the_command_makes_a_model_like_any_other(tmp_path, textvae):
    data, out = write_lines(tmp_path / "a.txt", texts(1500)), tmp_path / "model"
    assert "Verdict: healthy" in textvae("baseline", "ngram", data, "--order", 4, "--out", out).out
    assert AutoModelForCausalLM.from_pretrained(out).config.order == 4
    assert pipeline("text-generation", model=str(out))("the soup was")[0]["generated_text"].startswith("the soup was ")
    assert len(set(textvae("sample", out, "-n", 5, "--seed", 0).out.splitlines())) == 5
    card = (out / "README.md").read_text()
    assert "textvae baseline ngram DATA" in card and "--order=4" in card and "every run of up to 4 tokens" in card
    fresh = texts(200, seed=5)
    unigram = build_ngram(data, tmp_path / "one", 1).out
    assert hf_textvae.evaluate(out, fresh)["nll"] < hf_textvae.evaluate(unigram, fresh)["nll"] / 2
    assert "holds a run" in textvae("baseline", "ngram", data, "--out", out, status=2).err
    assert "from 1 to 16" in textvae("baseline", "ngram", data, "--out", out, "--order", 0, status=2).err
    assert "counted" in textvae("train", data, "--task", "lm", "--init", out, "--out", tmp_path / "b", status=2).err


def test_baselines_learn_from_the_models_own_texts_and_no_others(tmp_path):
    data = write_lines(tmp_path / "a.txt", texts(600))
    result = hf_textvae.train(data, tmp_path / "lm", task="lm", steps=2, **TINY)
    counted, fresh = build_ngram(data, tmp_path / "ngram"), texts(50, seed=3)
    assert result.figures["ngram_nll"] == pytest.approx(counted.figures["nll"])
    assert "Bits per byte, 5-gram model" in result.report.read_text()
    expected = hf_textvae.evaluate(counted.out, fresh)["bits_per_byte"]
    found = hf_textvae.evaluate(result.out, fresh, baselines=True)
    assert found["ngram_bits_per_byte"] == pytest.approx(expected) and not math.isclose(
        found["bits_per_byte"], expected
    )
    assert not [path for path in result.out.iterdir() if path.is_file() and str(data).encode() in path.read_bytes()]

    assert "texts, the model's own" in found["protocol"]
    with pytest.raises(InputError, match="are being evaluated"):
        hf_textvae.evaluate(result.out, fresh, baseline_data=fresh)

    moved = shutil.move(data, tmp_path / "moved.txt")
    write_lines(data, texts(600, seed=9))
    with pytest.raises(InputError, match="`baseline_data`"):
        hf_textvae.evaluate(result.out, fresh, baselines=True)
    assert hf_textvae.evaluate(result.out, fresh, baseline_data=moved)["ngram_bits_per_byte"] == pytest.approx(expected)


def test_a_vae_with_labels_is_set_beside_lsa_and_word2vec(tmp_path, textvae, vae_folder, translator_folder):
    pytest.importorskip("gensim")
    write_jsonl(tmp_path / "train.jsonl", reviews(1000))
    test = write_jsonl(tmp_path / "test.jsonl", reviews(200, seed=4))
    options = ["--samples", 1, "--baseline-data", tmp_path]
    figures = json.loads(textvae("evaluate", vae_folder, test, "--json", *options).out)
    assert min(figures["lsa_probe_accuracy"], figures["word2vec_probe_accuracy"]) > figures["probe_majority"]
    share = figures["nll_no_code"] / figures["ngram_nll"]
    assert figures["no_code_bits_per_byte"] == pytest.approx(share * figures["ngram_bits_per_byte"])
    textvae("report", vae_folder, test, "--out", tmp_path / "a.html", *options)
    assert "accuracy, averaged word2vec" in (tmp_path / "a.html").read_text()
    with pytest.raises(InputError, match="captioner"):
        hf_textvae.evaluate(translator_folder, [{"source": str(n), "target": "eins"} for n in (1, 2)], baselines=True)
