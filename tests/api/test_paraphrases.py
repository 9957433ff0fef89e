"""`augment` and `grow`. What needs a sense of meaning is tested with the real sentence encoder."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn import functional as F

import hf_textvae
from hf_textvae import InputError
from hf_textvae.data.holdout import loose_hashes
from hf_textvae.evaluation.gain import _folds
from hf_textvae.inference.latent.faithfulness import is_faithful
from hf_textvae.inference.latent.lexicon import TERM, Kind, Lexicon, negations
from hf_textvae.inference.latent.spreading import UNLABELLED, NeighbourGraph
from hf_textvae.inference.latent.steering import KeepFacts
from tests.helpers import reviews

ROWS = pd.DataFrame(reviews(700, seed=11)).drop_duplicates("text")


@pytest.fixture(scope="module")
def requests_vae(tmp_path_factory):
    """Requests of a few kinds, each put in several ways."""
    chance = np.random.default_rng(0)
    starts = ["please", "can you", "i want to", "i need to", "help me", "could you please", "i would like to"]
    syllables = [consonant + vowel for consonant in "bcdfghjklmnprstvwxyz" for vowel in "aeiou"]
    names = [
        "".join(chance.choice(syllables, chance.integers(2, 5))) + chance.choice(["", "n", "ng"]) for _ in range(900)
    ]
    names[::2] = map(str.capitalize, names[::2])
    jobs = ["send {1} dollars to {0}", "call {0} at {1}", "book a table for {1} at {0}", "not wake {0} before {1}"]
    rows = [
        f"{chance.choice(starts)} {chance.choice(jobs).format(chance.choice(names), int(10 ** chance.uniform(0.3, 3)))}"
        for _ in range(1500)
    ]
    options = {"encoder": "sentence-transformers/all-MiniLM-L6-v2", "hidden_size": 64, "vocab_size": 340, "quiet": True}
    folder = tmp_path_factory.mktemp("requests")
    return hf_textvae.load(hf_textvae.train(rows, folder / "m", steps=350, cache_dir=folder / "cache", **options).out)


@pytest.mark.download
def test_a_name_and_a_number_that_training_never_saw_come_through(requests_vae):
    sources = {
        "please send 4,721 dollars to coraline": ("4,721", "coraline"),
        "i need to not wake Xiuying before 6:45": ("not", "Xiuying", "6:45"),
    }
    for (source, facts), found in zip(sources.items(), requests_vae.augment(list(sources), 3, seed=0), strict=True):
        assert len(set(loose_hashes([source, *(text for text, _ in found)]))) == 4
        assert all(fact in text.split() for text, _ in found for fact in facts)
    assert requests_vae.augment("the mitochondria of yeast divide slowly", seed=0) == [[]]


@pytest.mark.download
@pytest.mark.parametrize(
    "source, text, expected",
    [
        ("how do i buy a car", "how can i purchase a vehicle", True),
        ("book a flight to denver on friday", "on friday i need a flight to denver", True),
        ("book a flight to denver", "book a flight to dallas", False),
        ("say hello in french", "say hello in spanish", False),
        ("set a timer for ten minutes", "set a timer for five minutes", False),
        ("pay $50 now", "pay 50 now", False),
        ("from 3 to 5", "from 5 to 3", False),
        ("my card does not work", "my card doesn't work", True),
        ("my card does not work", "my card does work", False),
        ("ask Bill about it", "ask about it", False),
        ("move money from savings to checking", "move money from checking to savings", False),
        ("spell umbrella", "spell umbrella spelled", False),
        ("what is my pin", "what is my pin for bezfessed", False),
        ("mail a.b@example.org today", "today mail a.b@example.org", True),
    ],
)
def test_what_counts_as_faithful(requests_vae, source, text, expected):
    lexicon = Lexicon(requests_vae.model)
    assert (
        is_faithful(lexicon.sources([source], lexicon.embed([source]))[0], text, lexicon.words([text])[0], lexicon)
        == expected
    )


@pytest.mark.parametrize(
    "text, count",
    [
        ("I can’t go", 1),
        ("Das geht nicht.", 1),
        ("ce n'est pas bon", 2),
        ("我不知道", 1),
        ("分かりません", 1),
        ("a knot, a note", 0),
    ],
)
def test_negations_are_counted_in_other_languages(text, count):
    assert negations(text) == count


def test_an_amount_or_an_address_is_one_word():
    assert TERM.findall("Pay $1,200.50, (5%) at 6:45 to a.b@c.org. It's w-2 <phone>!") == [
        "Pay",
        "$1,200.50",
        "5%",
        "at",
        "6:45",
        "to",
        "a.b@c.org",
        "It's",
        "w-2",
        "<phone>",
    ]


def test_steering_gives_our_search_what_it_gives_the_stock_loop(meaning_vae):
    lexicon, given = Lexicon(meaning_vae.model), ["the soup at Quixote was good .", "we loved room 417 ."]
    sources = lexicon.sources(given, lexicon.embed(given))
    assert [sources[0].words[3].kind, sources[1].words[3].kind] == [Kind.NAME, Kind.NUMBER]
    options = {"latents": meaning_vae.embed(given), "num_beams": 3, "do_sample": False, "max_new_tokens": 20}
    options["logits_processor"] = [KeepFacts(lexicon, sources, 1.0)]
    ours, stock = (meaning_vae.model.generate(**options, stock_loop=loop) for loop in (False, True))
    assert ours.tolist() == stock.tolist()


@pytest.mark.parametrize("text", ["...", "🙂", "a", "日本語のテキスト", "soup " * 300])
def test_any_text_can_be_offered(meaning_vae, text):
    (found,) = meaning_vae.augment(text, 2, seed=0)
    assert len(found) <= 2 and text not in [neighbour.text for neighbour in found]


def test_labels_spread_within_their_group_and_not_to_strays():
    centres = torch.eye(4, 30)
    vectors, truth = (
        F.normalize(centres.repeat_interleave(50, 0) + 0.08 * torch.randn(200, 30)),
        np.arange(4).repeat(50),
    )
    given = np.where((np.arange(200) % 50 < 4) & (truth < 3), truth, UNLABELLED)
    found, _ = NeighbourGraph(vectors).spread(given)
    assert (found[150:] == UNLABELLED).all()
    assert ((found == truth) | (found == UNLABELLED)).all() and (found[:150] == truth[:150]).mean() > 0.8


@pytest.mark.filterwarnings("ignore:In cross-validation")
@pytest.mark.parametrize("has_unlabelled", [True, False])
def test_grown_texts_are_new_and_repeat_with_their_seed(meaning_vae, has_unlabelled):
    few, rest = ROWS[:30], ROWS.text[30:] if has_unlabelled else None
    grown = meaning_vae.grow(few.text, few.topic, rest, per_label=8)
    assert set(grown.label) == set(few.topic) and grown.label.value_counts().max() == 8 and grown.text.is_unique
    assert not set(grown.text) & {*few.text, *(rest if has_unlabelled else ())}
    assert not meaning_vae.training_hashes().contain(list(grown.text)).any()
    assert grown.equals(meaning_vae.grow(few.text, few.topic, rest, per_label=8))
    assert set(grown.attrs["gain"]) == {"words", "meanings"}


def test_labels_that_mean_nothing_gain_nothing(meaning_vae):
    labels = np.random.default_rng(0).integers(3, size=90)
    with pytest.warns(UserWarning, match="no clear gain"):
        gains = meaning_vae.grow(ROWS.text[:90], labels, ROWS.text[90:], per_label=60).attrs["gain"]
    assert all(gain["after"] < 0.5 for gain in gains.values())


def test_copies_share_a_fold_and_no_class_is_held_out_whole():
    given, classes = ["a", "A!", "b", "c", "d", "e", "f"], np.array([0, 0, 0, 1, 1, 2, 2])
    folds = _folds(given, classes)
    assert folds[0] == folds[1] and all(len(set(folds[classes == own])) == 2 for own in range(3))


@pytest.mark.parametrize(
    "given, labels, options, message",
    [
        ("abc", "xxy", {}, "'y' of 'label' has 1 different texts, and each needs 2"),
        ("abcc", "xxyy", {}, "'y' of 'label' has 1 different texts"),
        ("abc", "xxx", {}, "1 different values"),
        ("abcd", "xxy", {}, "3 labels for 4 texts"),
        ("abcd", "xxyy", {"per_label": 90_000}, "over the limit of 100,000"),
        ("abcd", "xxyy", {"unlabelled": ["e", ""]}, "unlabelled text at position 1"),
    ],
)
def test_bad_input_is_refused_before_any_work(meaning_vae, given, labels, options, message):
    meaning_vae.model.sentence_encoder = None
    with pytest.raises(InputError, match=message):
        meaning_vae.grow(list(given), list(labels), **options)
