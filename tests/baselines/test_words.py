import json
import random

import numpy as np
import pytest
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

from hf_textvae import InputError
from hf_textvae.baselines import WordVectors, word_fitting
from hf_textvae.baselines.word_vectors import unit_rows, words_of
from hf_textvae.data.synthetic import LEXICON
from tests.helpers import texts, write_lines

TOPICS = [["cat", "dog", "horse", "cow"], ["red", "green", "blue", "pink"], ["oslo", "rome", "bern", "riga"]]


@pytest.fixture
def topics(tmp_path):
    chance = random.Random(0)
    return write_lines(tmp_path / "a.txt", [" ".join(chance.choices(TOPICS[row % 3], k=8)) for row in range(900)])


@pytest.mark.parametrize("kind", [["word2vec"], ["word2vec", "--algorithm", "skip-gram"], ["lsa"]], ids=" ".join)
def test_words_of_one_topic_are_neighbours(kind, topics, tmp_path, textvae):
    if "word2vec" in kind:
        pytest.importorskip("gensim")
    textvae("baseline", *kind, topics, "--size", 3, "--out", out := tmp_path / "words")
    found = json.loads(textvae("neighbours", out, "Cat", "-n", 3, "--json").out)
    assert {row["word"] for row in found} == {"dog", "horse", "cow"}
    assert textvae("word-analogy", out, "-n", 1, "cat", "red", "dog").out.split()[1] in TOPICS[1]
    textvae("embed", out, "A cat!", "the dog", "Oslo", "unknown", "--out", tmp_path / "a.npy")
    cat, dog, oslo, unknown = np.load(tmp_path / "a.npy")
    assert cat @ dog > 0.9 > cat @ oslo and not unknown.any()
    assert "'yak' is not among" in textvae("neighbours", out, "yak", status=2).err
    assert "holds word vectors" in textvae("sample", out, status=2).err


def test_analogies_agree_with_gensim(tmp_path):
    KeyedVectors = pytest.importorskip("gensim.models").KeyedVectors
    chance = np.random.default_rng(0)
    grid = chance.normal(size=(8, 1, 10)) + chance.normal(size=(1, 6, 10)) + 0.5 * chance.normal(size=(8, 6, 10))
    words = [f"w{row}{column}" for row in range(8) for column in range(6)]
    ours = WordVectors(words, grid.reshape(48, 10).astype(np.float32), np.ones(48, np.float32))
    theirs = KeyedVectors(10)
    theirs.add_vectors(words, ours.vectors)
    lines = [
        f"W{one}0 w{one}{column} w{other}0 w{other}{column}"
        for one in range(8)
        for other in range(one)
        for column in range(1, 6)
    ]
    questions = write_lines(tmp_path / "q.txt", [": all", *lines, "not in the list"])
    score = ours.score_analogies(questions, most_words=40)
    assert 0.2 < score["accuracy"] < 1 and score["asked"] < score["questions"] == len(lines) + 1
    assert score["accuracy"] == theirs.evaluate_word_analogies(questions, restrict_vocab=40)[0]
    expected = theirs.most_similar(["w01", "w10"], ["w00"], topn=5)
    assert dict(ours.analogy("w00", "w01", "w10")) == pytest.approx(dict(expected), abs=1e-5)
    with pytest.raises(InputError, match="line 2: a question is four words"):
        ours.score_analogies(write_lines(tmp_path / "bad.txt", [lines[0], "a b c"]))


def test_lsa_embeds_as_scikit_learn_does():
    corpus, counter = texts(300), TfidfVectorizer(analyzer=words_of, min_df=2, dtype=np.float32)
    plain = TruncatedSVD(8, random_state=0).fit(matrix := counter.fit_transform(corpus)).transform(matrix)
    np.testing.assert_allclose(word_fitting.lsa(corpus, 8).embed(corpus), unit_rows(plain), atol=1e-4)


def test_words_keep_their_marks_and_contractions():
    assert words_of("Don’t say: नमस्ते, Café!") == ["don't", "say", "नमस्ते", "café"]


def test_a_trained_models_table_has_neighbours(vae_folder):
    vectors = WordVectors.from_pretrained(vae_folder)
    assert "waiter" in vectors.words and all(word == word.strip().lower() for word in vectors.words)
    assert {word for word, _ in vectors.neighbours("awful", 2)} < set(LEXICON["quality"]["negative"].split("|"))


def test_what_is_missing_is_named(tmp_path, textvae, monkeypatch):
    data = write_lines(tmp_path / "a.txt", ["one", "two"])
    for kind in ["word2vec"] * word_fitting.has_gensim() + ["lsa"]:
        assert "too few words" in textvae("baseline", kind, data, "--out", tmp_path / "a", status=2).err
    monkeypatch.setattr(word_fitting, "has_gensim", lambda: False)
    assert "pip install gensim" in textvae("baseline", "word2vec", data, "--out", tmp_path / "a", status=2).err
    assert not (tmp_path / "a").exists()
