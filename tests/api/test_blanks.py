"""The parts of editing that need no model."""

from itertools import compress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_textvae.data.spans import MAX_SENTENCE, are_facts, sentence_spans, words_of
from hf_textvae.inference.editing.blanks import Sentence, frame_blanks, narrow_blanks, wide_blanks
from hf_textvae.inference.editing.differences import changes, marked
from hf_textvae.inference.editing.word_classifier import WordClassifier
from hf_textvae.training.blanking import KINDS, draw_request
from tests.helpers import reviews

PIECES = [
    "good",
    "Anna",
    "$4.50",
    "n't",
    " ",
    " ",
    "  ",
    "\n",
    ".",
    ",",
    "!",
    "很",
    "好",
    "。",
    "👍🏽",
    "é",
    "\u00a0",
    "_",
]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=30).map("".join).filter(str.strip)


def sentences(text):
    return [text[start:end] for start, end in sentence_spans(text)]


@given(TEXTS | st.text(min_size=1).filter(str.strip))
def test_sentences_and_words_leave_out_only_spaces(text):
    for parts in (sentences(text), words_of(text)):
        assert "".join("".join(parts).split()) == "".join(text.split())


def test_where_sentences_end():
    assert sentences('Dr. Lee paid $4.50. "Too much!" she said\nagain') == [
        "Dr. Lee paid $4.50.",
        '"Too much!"',
        "she said",
        "again",
    ]
    assert sentences("这个汤很好喝。服务员很慢！") == ["这个汤很好喝。", "服务员很慢！"]
    assert all(len(part) <= MAX_SENTENCE + 1 for text in ("word " * 500, "x" * 2000) for part in sentences(text))


def test_numbers_and_addresses_are_one_word_each():
    words = ["mail", "a.b@example.com", "at", "10:30", "about", "1,200.50", "-", "don't", "!"]
    assert words_of("mail a.b@example.com at 10:30 about 1,200.50 - don't!") == words


@given(TEXTS, st.integers(0, 100))
def test_any_blanks_filled_with_what_they_held_give_the_text_back(text, seed):
    sentence, random = Sentence.of(text := text.strip()), np.random.default_rng(seed)
    blame = random.normal(size=len(sentence.words))
    found = [sentence.blanked(runs) for choose in (narrow_blanks, wide_blanks) for runs in choose(sentence, blame)]
    for blanked in found + [draw_request(sentence, blame, 0, kind, random).blanked for kind in KINDS]:
        assert "".join(blanked.filled(blanked.removed).split()) == "".join(text.split())
        assert not all(blanked.removed) or blanked.filled(blanked.removed) == text


def test_inserting_and_deleting_leave_one_space():
    sentence = Sentence.of("it was not good, really")
    assert sentence.blanked([(2, 3)]).filled([""]) == "it was good, really"
    assert sentence.blanked([(3, 4)]).filled([""]) == "it was not, really"
    assert sentence.blanked([(3, 3)]).filled(["so"]) == "it was not so good, really"
    assert Sentence.of("汤很好").blanked([(2, 2)]).filled(["不"]) == "汤很不好"


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        ("\"Terrible food,\" said O'Brien, and I'm GLAD", ["O'Brien"]),
        ("- Pros: Great battery for $40 at a@b.org", ["40", "a@b.org"]),
    ],
)
def test_which_words_are_facts(text, facts):
    words = words_of(text)
    assert list(compress(words, are_facts(words))) == facts


def test_a_noun_with_a_capital_is_blanked_if_it_tells_the_value():
    sentence = Sentence.of("Das Essen war eine Katastrophe")
    assert sentence.blanked(next(narrow_blanks(sentence, np.array([0, 0, 0, 0, 4.0])))).removed == ("Katastrophe",)


def test_small_blanks_spare_names_and_numbers():
    sentence = Sentence.of("the rude Anna charged 40 dollars")
    for runs in narrow_blanks(sentence, np.array([0, 1, 5, 0, 9, 0.0])):
        assert {"Anna", "40"}.isdisjoint(" ".join(sentence.blanked(runs).removed).split())


@given(TEXTS, TEXTS)
def test_what_stays_and_what_comes_make_the_new_text(before, after):
    assert "".join(kept + come for kept, _, come in changes(before, after)) == after


@pytest.mark.parametrize(
    ("after", "shown"),
    [
        ("It was fast, and not cheap.", "It was [-slow-]{+fast+}, and not cheap."),
        ("It was slow, and cheap.", "It was slow, and [-not-]cheap."),
    ],
)
def test_changes_are_marked(after, shown):
    assert marked(list(changes("It was slow, and not cheap.", after))) == shown


@pytest.mark.parametrize("column", ["sentiment", "topic"])
def test_the_words_evidence_adds_up_to_the_classifiers_scores(column):
    rows = reviews(700)
    texts, classes = [row["text"] for row in rows], np.unique([row[column] for row in rows], return_inverse=True)[1]
    classifier = WordClassifier.fit(texts[:600], classes[:600])
    scores = classifier.scores(texts[600:])
    assert (scores.argmax(1) == classes[600:]).mean() > 0.9
    sums = [classifier.evidence(words_of(text)).sum(0) + classifier.bias for text in texts[600:]]
    np.testing.assert_allclose(sums, scores, atol=1e-5)


def test_for_another_subject_only_the_opening_and_the_closing_mark_stay():
    sentence = Sentence.of("can you book a flight today?")
    parts = [sentence.blanked(runs).parts for runs in frame_blanks(sentence, np.array([0, 0, 3, 0, 5, 0, 0.0]))]
    assert parts == [("", "?"), ("can ", "?"), ("can you ", "?")]
