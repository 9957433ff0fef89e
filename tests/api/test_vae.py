import numpy as np
import pandas as pd
import pytest
import torch

from hf_textvae import InputError, TextVAE
from hf_textvae.data import synthetic
from hf_textvae.data.dataset import Batch
from hf_textvae.inference.editing.moves import KeepWording
from hf_textvae.inference.latent.geometry import path_between
from tests.helpers import BOS, EOS, PAD, texts, write_lines

FRESH = synthetic.generate(200, seed=3)
TEXTS = [review.text for review in FRESH]


def share(found):
    return np.mean(list(found))


def test_embeddings_keep_their_order_and_ignore_the_batch(vae, tmp_path):
    together = vae.embed(TEXTS[:20])
    assert (together.shape, together.dtype) == ((20, 16), np.float32)
    np.testing.assert_allclose(together, np.concatenate([vae.embed(f" {text}\n") for text in TEXTS[:20]]), atol=1e-4)
    np.testing.assert_array_equal(together, vae.embed(pd.Series(TEXTS[:20])))
    np.testing.assert_array_equal(together, vae.embed(write_lines(tmp_path / "a.txt", TEXTS[:20])))


def test_nothing_in_gives_nothing_out(vae):
    assert vae.embed([]).shape == (0, 16) and vae.score([]).shape == (0,)
    assert (
        vae.reconstruct([]) == vae.sample(0) == vae.augment([]) == vae.edit([], to="positive") == vae.outliers([]) == []
    )


def test_reconstruction_returns_most_texts(vae):
    for beams in (1, 3):
        written = vae.reconstruct(TEXTS[:50], num_beams=beams)
        assert written == vae.decode(vae.embed(TEXTS[:50]), num_beams=beams)
        assert share(map(str.__eq__, written, TEXTS[:50], strict=True)) > 0.7


def test_samples_parse_and_repeat_under_a_seed(vae):
    before = torch.get_rng_state()
    samples = vae.sample(100, seed=0)
    assert torch.equal(torch.get_rng_state(), before)
    assert samples == vae.sample(100, seed=0) != vae.sample(100, seed=1)
    assert len(set(samples)) > 90 and share(synthetic.parse(text) is not None for text in samples) > 0.7


def test_interpolation_runs_from_one_text_to_the_other_within_the_grammar(vae):
    paths = [vae.interpolate(a, b) for a, b in zip(TEXTS[:20], TEXTS[20:], strict=False)]
    assert [paths[0][0], paths[0][-1]] == vae.reconstruct([TEXTS[0], TEXTS[20]])
    assert share(synthetic.parse(text) is not None for path in paths for text in path) > 0.75


def test_an_arc_keeps_its_radius_and_has_no_singular_case():
    start, end = torch.tensor([2.0, 0.0]), torch.tensor([0.0, 2.0])
    torch.testing.assert_close(path_between(start, end, 3, spherical=True)[1], torch.full((2,), 2**0.5))
    torch.testing.assert_close(path_between(start, end, 3, spherical=False)[1], torch.ones(2))
    for other in (start, -start, 0 * start):
        torch.testing.assert_close(path_between(start, other, 3, spherical=True)[1], (start + other) / 2)


def test_analogy_and_walk(vae):
    assert (
        vae.analogy("the soup was very good .", "the soup is very good .", "the room was rather bad .")
        == "the room is rather bad ."
    )
    steps = vae.walk(TEXTS[0], 0, steps=5, span=6)
    assert len(steps) == 5 and steps[0] != steps[-1]


def test_editing_tense_changes_it_and_leaves_the_topic(vae, tmp_path):
    labelled = synthetic.generate(1500, seed=4)
    report = vae.fit_attribute(
        "tense", [review.text for review in labelled], [review.tense for review in labelled], editor="none"
    )
    assert report["edit_success"] > 0.9 and report["wording_kept"] > 0.7
    vae.save_pretrained(tmp_path)
    past = [review for review in FRESH if review.tense == "past"]
    edited = TextVAE.from_pretrained(tmp_path).edit([review.text for review in past], "tense", to="present")
    parsed = zip(map(synthetic.parse, edited), past, strict=True)
    assert share(new is not None and (new.tense, new.topic) == ("present", old.topic) for new, old in parsed) > 0.7
    assert vae.edit(past[0].text, "tense", to="past") == [past[0].text]


def test_the_pull_favours_the_sources_unused_tokens_and_their_order():
    source = Batch(torch.tensor([[BOS, 5, 6, 7, PAD]]), torch.tensor([[5, 6, 7, EOS, -100]]), {})
    keep = KeepWording(source, EOS, pull=1.0)
    assert keep(torch.tensor([[BOS, 5]]), torch.zeros(1, 8)).tolist() == [[0, 0, 0, 0, 0, 0, 3, 1]]
    assert keep(torch.tensor([[BOS, 5, 7]]), torch.zeros(1, 8)).tolist() == [[0, 2, 0, 0, 0, 0, 1, 0]]


def test_an_attribute_of_many_values_and_samples_by_label(vae):
    labelled = synthetic.generate(1500, seed=4)
    vae.fit_attribute(
        "topic", [review.text for review in labelled], [review.topic for review in labelled], editor="none"
    )
    for written in (
        vae.edit(TEXTS[:60], "topic", to="hotel"),
        vae.sample(60, attribute="topic", label="hotel", seed=0),
    ):
        topics = [review.topic for review in map(synthetic.parse, written) if review]
        assert len(written) == 60 and len(topics) > 30 and share(topic == "hotel" for topic in topics) > 0.9


def test_augment_gives_new_distinct_texts_with_their_distances(vae):
    found = vae.augment(TEXTS[:10], n=4, seed=0)
    assert found == vae.augment(TEXTS[:10], n=4, seed=0)
    for source, neighbours in zip(TEXTS, found, strict=False):
        written, distances = zip(*neighbours, strict=True)
        assert len({source, *written}) == 5
        np.testing.assert_allclose(distances, np.linalg.norm(vae.embed(written) - vae.embed(source), axis=1), atol=1e-3)
    far = vae.augment(TEXTS[:10], n=4, strength=2.0, seed=0)
    assert share(item.distance for own in far for item in own) > 1.2 * share(
        item.distance for own in found for item in own
    )


def test_false_alarms_come_at_the_asked_rate_and_outliers_are_found(vae):
    vae.calibrate(texts(2000, seed=11))
    ordinary = texts(3000, seed=12)
    for rate in (0.01, 0.05):
        assert rate / 2 < len(vae.outliers(ordinary, rate)) / 3000 < rate * 2
    (found,) = vae.outliers(["the soup was very good .", "the soup was very Zürich ."])
    assert (found.index, found.surprising_words[0]) == (1, "Zürich") and found.p_value < 0.01
    assert vae.outliers("zebra quantum " * 30), "far longer than any calibrated text"
    assert abs(vae.score(ordinary).mean()) < 0.1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda vae: vae.embed(["a", None]), "position 1 is None"),
        (lambda vae: vae.score(["a", "b", float("nan")]), "position 2 is nan"),
        (lambda vae: vae.augment([" "]), "position 0"),
        (lambda vae: vae.embed(pd.DataFrame({"text": ["a"]})), "one column"),
        (lambda vae: vae.reconstruct(["a", "word " * 600]), "position 1.*reads up to 512"),
        (lambda vae: vae.decode(np.zeros((2, 3))), "16 numbers"),
        (lambda vae: vae.edit("a", "mood", to="x"), "no attribute 'mood'.*'sentiment'"),
        (lambda vae: vae.edit("a", "sentiment", to="glad"), "'negative', 'positive'"),
        (lambda vae: vae.fit_attribute("x", ["a", "b"], ["p", None]), "label at position 1"),
        (lambda vae: vae.fit_attribute("x", ["a"] * 9, ["p"] * 8 + ["q"]), "'q' of 'x' has 1 texts"),
        (lambda vae: vae.outliers("a", 1e-9), "at least 0.00"),
        (lambda vae: vae.interpolate("a", "b", steps=1), "at least 2"),
        (lambda vae: vae.walk("a", 16), "0 to 15"),
        (lambda vae: vae.sample(2, temperature=-1), "temperature"),
    ],
)
def test_bad_input_is_named(vae, call, message):
    with pytest.raises(InputError, match=message):
        call(vae)


def test_the_wrong_kind_of_model_is_named(lm_folder, tmp_path):
    with pytest.raises(InputError, match="is a plain language model, and this needs a text VAE"):
        TextVAE.from_pretrained(lm_folder)
    with pytest.raises(InputError, match="no model folder"):
        TextVAE.from_pretrained(tmp_path / "nothing")
