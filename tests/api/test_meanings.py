"""Search, clusters, outliers and paths, on a model whose sentence encoder knows only which words a text has."""

import random
from itertools import combinations_with_replacement, pairwise

import numpy as np
import pytest
import torch
from sklearn.metrics import adjusted_rand_score, silhouette_score
from torch.nn import functional as F

from hf_textvae import InputError
from hf_textvae.data.tokenizer import train_tokenizer
from hf_textvae.evaluation.gain import tfidf_classifier
from hf_textvae.inference.latent import clustering, interpolating, meanings, searching
from hf_textvae.inference.latent.attributes import Attribute
from hf_textvae.inference.latent.casing import in_usual_case
from tests.helpers import reviews, texts

FRESH = list(dict.fromkeys(texts(300, seed=4)))


def blobs(count, each, spread=0.1):
    centres = F.normalize(torch.randn(count, 24))
    return F.normalize(centres.repeat_interleave(each, 0) + spread * torch.randn(count * each, 24) / 2), np.arange(
        count
    ).repeat(each)


def test_the_parts_of_an_embedding(meaning_vae, vae):
    whole, meaning, wording = (meaning_vae.embed(FRESH, part) for part in (None, "meaning", "wording"))
    assert (whole.shape[1], meaning.shape[1], wording.shape[1]) == (60, 48, 12)
    np.testing.assert_array_equal(whole[:, 48:], wording)
    np.testing.assert_allclose(np.linalg.norm(meaning, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(meaning_vae.model.bottleneck.unit(torch.tensor(whole)), meaning, atol=1e-4)
    assert np.mean([a == b for a, b in zip(meaning_vae.decode(whole), FRESH, strict=True)]) > 0.6
    assert meaning_vae.embed([], "meaning").shape == (0, 48)
    with pytest.raises(InputError, match="only wording.*default `encoder`"):
        vae.embed(FRESH, "meaning")
    with pytest.raises(InputError, match="'meaning' or 'wording'"):
        meaning_vae.embed(FRESH, "sense")


def test_search_in_chunks_is_the_plain_search(meaning_vae, monkeypatch):
    cosines = meaning_vae.embed(FRESH[:9], "meaning") @ meaning_vae.embed(FRESH, "meaning").T
    monkeypatch.setattr(meanings, "TEXTS_AT_ONCE", 7)
    monkeypatch.setattr(searching, "COSINES_AT_ONCE", 30)
    for number, (matches, row) in enumerate(zip(meaning_vae.similar(FRESH[:9], FRESH, n=12), cosines, strict=True)):
        assert matches[0][:2] == (number, FRESH[number])
        np.testing.assert_allclose([match.similarity for match in matches], np.sort(row)[::-1][:12], atol=1e-4)
        np.testing.assert_allclose([match.similarity for match in matches], row[[m.index for m in matches]], atol=1e-4)
    assert [len(matches) for matches in meaning_vae.similar(" ".join(FRESH * 2), FRESH[:3])] == [3]


def test_a_plain_vae_searches_and_clusters_by_its_latent(vae):
    assert vae.similar(FRESH[5], FRESH, 1)[0][0].index == 5
    assert len(vae.cluster(FRESH, 3).names) == 3
    with pytest.raises(InputError, match="position 3.*tokens"):
        vae.cluster([FRESH[0], FRESH[0], FRESH[1], "soup " * 600], 2)


@pytest.mark.parametrize("count", [3, 20])
def test_the_number_of_clusters_is_found(count, monkeypatch):
    monkeypatch.setattr(clustering, "TREE_TEXTS", 300)
    vectors, truth = blobs(count, 40)
    names = [f"the topic{own} number{row}" for row, own in enumerate(truth)]
    found = clustering.cluster(names, vectors, np.arange(len(names)), None)
    assert adjusted_rand_score(truth, found.assignments) == 1
    assert all(
        f"topic{own}" in found.names[cluster].replace(",", " ").split()
        for own, cluster in zip(truth, found.assignments, strict=True)
    )


def test_our_silhouette_is_scikit_learns():
    vectors, truth = blobs(5, 9, spread=0.6)
    truth[0] = 5  # a cluster of one
    assert clustering.silhouette(vectors, truth) == pytest.approx(
        silhouette_score(vectors, truth, metric="cosine"), abs=1e-5
    )


def test_clusters_are_ordered_named_and_shown_by_their_own_texts(meaning_vae):
    given = FRESH + FRESH[:1] * 400
    found = meaning_vae.cluster(given, 6)
    assert found.sizes == sorted(found.sizes, reverse=True) and set(found.assignments[-400:]) == {
        found.assignments[0]
    } == {0}
    assert len(set(found.names)) == 6
    for number, examples in enumerate(found.examples):
        assert {found.assignments[given.index(text)] for text in examples} == {number} and len(set(examples)) == 5
    assert (meaning_vae.cluster(given, 6).assignments == found.assignments).all()


def test_names_in_a_script_without_spaces():
    names = clustering._names([["我想退款", "怎么退款", "退款呢"], ["忘记密码", "密码错误", "改密码"]])
    assert [name.split(",")[0] for name in names] == ["退款", "密码"]


def test_texts_with_one_meaning_make_one_cluster(meaning_vae):
    same = ["the soup was good" + " " * count + "." for count in range(12)]
    assert sum(meaning_vae.cluster(same).sizes) == 12


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda vae: vae.similar(" ", FRESH), "The query at position 0 is ' '"),
        (lambda vae: vae.similar("soup", []), "no texts to search"),
        (lambda vae: vae.similar("soup", FRESH, n=0), "`n` is 0"),
        (lambda vae: vae.cluster(["soup"] * 50), "1 different texts, and 10 are needed"),
        (lambda vae: vae.cluster(FRESH[:4], 5), "4 different texts, and 5 are needed"),
        (lambda vae: vae.cluster(FRESH, 1), "`n` is 1"),
    ],
)
def test_bad_input_is_refused(meaning_vae, call, message):
    with pytest.raises(InputError, match=message):
        call(meaning_vae)


@pytest.mark.parametrize("name", ["vae", "meaning_vae"])
def test_letter_case_does_not_move_a_score(name, request):
    vae = request.getfixturevalue(name)
    for case in (str.upper, str.title):
        np.testing.assert_array_equal(vae.score(list(map(case, FRESH))), vae.score(FRESH))
    assert "ZEBRA" in vae.outliers("THE ZEBRA QUANTUM WAS XYLOPHONE .", 0.05)[0].surprising_words


def test_the_usual_case_is_that_of_the_training_texts():
    usual = ["I'm sure Tom can't go.", "The BBC said I know Tom.", "Über Tom weiß I nichts."]
    tokenizer = train_tokenizer(usual * 5, "bpe", 600, 64).backend_tokenizer
    assert in_usual_case(tokenizer, [text.lower() for text in usual]) == usual


def test_an_outlier_may_be_odd_in_meaning_or_in_wording_alone(meaning_vae):
    unseen = [text for text in texts(3000, seed=6) if not meaning_vae.training_hashes().contain([text])[0]][:600]
    scores = meaning_vae.score(unseen)
    assert abs(scores.mean()) < 0.25 and 0.75 < scores.std() < 1.25
    assert 0.02 < len(meaning_vae.outliers(unseen, 0.05)) / len(unseen) < 0.09
    shuffled = [" ".join(random.Random(0).sample(text.split(), len(text.split()))) for text in unseen[:50]]
    assert len(meaning_vae.outliers(shuffled, 0.05)) > 40
    meaning_vae.model.prior.centres.neg_()  # as if it had been trained on other subjects
    assert meaning_vae.score(unseen).mean() > 2


def test_a_path_goes_through_different_texts_and_never_back(meaning_vae):
    counts = []
    for ends in zip(FRESH[:8], FRESH[8:16], strict=True):
        path = meaning_vae.interpolate(*ends)
        vectors = meaning_vae.embed(path, "meaning")
        angles = np.arccos((vectors @ vectors[[0, -1]].T).clip(-1, 1))
        assert (path[0], path[-1]) == ends and (np.diff(angles[:, 0] / angles.sum(1)) > -1e-3).all()
        counts.append(len(set(path)))
    assert np.mean(counts) > 6
    assert meaning_vae.interpolate(*FRESH[:2], steps=2) == FRESH[:2]
    assert len(meaning_vae.interpolate(FRESH[0], FRESH[0], steps=300)) == 300


def test_the_cheapest_path_is_found():
    chance = np.random.default_rng(0)
    for _ in range(20):
        costs, shares = chance.random((3, 6)), np.array([0, 1, *chance.random(4)])

        def total(path, costs=costs):
            repeats = sum(row < 2 for row in path) + sum(a == b for a, b in pairwise(path))
            return costs[range(3), path].sum() + interpolating.REPEAT * repeats

        best = min(map(total, combinations_with_replacement(np.argsort(shares), 3)))
        assert total(interpolating._cheapest_rising(costs, shares)) == pytest.approx(best)


@pytest.mark.parametrize("name", ["vae", "meaning_vae"])
def test_one_call_samples_every_label(name, request):
    vae = request.getfixturevalue(name)
    frame = vae.sample(20, attribute="sentiment", seed=0)
    assert frame.label.value_counts().to_dict() == {"negative": 20, "positive": 20} and frame.text.is_unique
    rows = reviews(400, seed=2)
    judge = tfidf_classifier().fit([row["text"] for row in rows], [row["sentiment"] for row in rows])
    assert judge.score(frame.text, frame.label) > 0.8
    assert set(vae.sample(2, label=["positive"], seed=0).label) == {"positive"}


def test_a_thousand_labels_give_what_can_be_found(meaning_vae):
    given = list(dict.fromkeys(texts(9000, seed=7)))[:5000]
    labels = np.array([f"class {row % 1000}" for row in range(5000)])  # which nothing in the texts tells
    Attribute.fit("many", torch.tensor(meaning_vae.embed(given)), labels, torch.Generator()).store(meaning_vae.model)
    with pytest.warns(UserWarning, match="fewer than 1 texts for .* of 1000 labels"):
        frame = meaning_vae.sample(1, attribute="many", seed=0)
    assert list(frame.columns) == ["text", "label"] and len(frame) < 1000
    with pytest.raises(InputError, match="1,001 different values; it needs from 2 to 1,000"):
        meaning_vae.fit_attribute("more", given[:1001], range(1001))
