"""A translator of sentences, given several."""

import random
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import pipeline

import hf_textvae
from hf_textvae import InputError
from hf_textvae.inference.paragraphs import sentence_openers, translates_sentences
from hf_textvae_runtime.paragraphs import Paragraph, best_choices
from tests.helpers import TINY, pairs, texts

THINGS = {"Der Kreis": "The disc", "Das Quadrat": "The square", "Der Balken": "The bar", "Der Pfosten": "The post"}
COLOURS = {"rot": "red", "blau": "blue", "grün": "green", "gelb": "yellow", "schwarz": "black", "weiß": "white"}
DEGREES = {"": "", "sehr ": "very ", "nicht ": "not ", "fast ": "nearly ", "nicht sehr ": "not very "}
PAIRS = [
    (f"{thing} ist {degree}{colour}.", f"{THINGS[thing]} is {DEGREES[degree]}{COLOURS[colour]}.")
    for thing, degree, colour in product(THINGS, DEGREES, COLOURS)
]
TWO = "Der Kreis ist rot. Der Balken ist blau."


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("sentences")
    return hf_textvae.train(PAIRS, out, task="caption", steps=200, dropout=0, word_dropout=0, **TINY).out


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Li kam am 3. Mai.", "Er war z.B. 3.5 m groß!", '"Wirklich?"', "Ja.", "Gut."],
        ["Mrs. J. Smith met Bob.", "Tom is 5.", "He won, i.e. he was first...", "Why?!"],
        ["Da ist ein Hund.", "Sie sitzt im Park.", "He met John.", "3 left on Jan. 5, see fig. 3.", "Good."],
        ["hi there .", "ok then ?", "yes"],
        ["Il dit : « Non ! »", "Puis il part."],
        ["यह घर है।", "वह कौन है?"],
    ],
)
def test_sentences_are_found(sentences):
    assert Paragraph.of(" ".join(sentences)).sentences == sentences


def test_gaps_follow_the_script_that_is_written_and_keep_line_breaks():
    chinese = Paragraph.of("你好。我很好！\n\n「真的？」是")
    assert chinese.sentences == ["你好。", "我很好！", "「真的？」", "是"]
    assert chinese.joined(["Hi.", "Fine!", "Really?", "Yes"]) == "Hi. Fine!\n\nReally? Yes"
    assert Paragraph.of("Hello. Thanks.").joined(["你好。", "谢谢。"]) == "你好。谢谢。"
    assert Paragraph.of("A line that was\nwrapped.").sentences == ["A line that was\nwrapped."]


@given(st.text("aA .!\n。」»3", min_size=1).map(str.strip).filter(bool))
def test_splitting_loses_nothing(text):
    found = Paragraph.of(text, ["A", "Aa"])
    assert "".join(map(str.__add__, found.sentences, [*found.gaps, ""], strict=True)) == text
    assert all(sentence.strip() for sentence in found.sentences)


def test_a_missing_full_stop_is_made_good_only_where_the_writers_leave_them_out():
    sources = ["Ein Hund sieht ein Haus.", "Anna sieht ein Haus.", "Das Haus sieht Das Boot und das Meer."] * 40
    assert sentence_openers(sources) == []
    assert sentence_openers([*sources, *["Ein Hund bellt"] * 5]) == ["Ein"]
    assert Paragraph.of("Ein Hund bellt Ein Mann ruft Anna an.", ["Ein"]).sentences[1] == "Ein Mann ruft Anna an."


@given(st.lists(st.lists(st.integers(-9, 0), min_size=3, max_size=3), min_size=1, max_size=4))
def test_the_best_choices_are_those_of_trying_all(scores):
    scores = [sorted(own, reverse=True) for own in scores]
    found = best_choices(scores, 3)
    totals = [sum(own[rank] for own, rank in zip(scores, ranks, strict=True)) for ranks in found]
    assert totals == sorted(map(sum, product(*scores)), reverse=True)[:3] and len({*map(tuple, found)}) == 3


def test_only_translations_of_sentences_are_split():
    some, chance = texts(600), random.Random(0)
    assert translates_sentences(*map(list, zip(*PAIRS, strict=True)))
    assert translates_sentences(some, [text.upper() for text in some])
    headlines = [" ".join(text.split()[:2]) for text in some]
    paragraphs = [f"{first} {second}" for first, second in zip(some, some[1:], strict=False)]
    assert not translates_sentences(some, headlines)
    assert not translates_sentences(some, chance.sample(some, len(some)))  # as replies are
    questions = [f"{text} {text}" if number % 10 == 0 else text for number, text in enumerate(some)]
    assert not translates_sentences(questions, [text.replace(" .", " and").replace("!", "") for text in questions])
    assert not translates_sentences(paragraphs, paragraphs)


def test_every_interface_translates_every_sentence(folder, textvae):
    translator, wanted = hf_textvae.load(folder), "The disc is red. The bar is blue."
    assert translator.caption([TWO, PAIRS[0][0], TWO.replace(". ", ".\n")]) == [
        wanted,
        PAIRS[0][1],
        wanted.replace(". ", ".\n"),
    ]
    (best,) = translator.n_best(TWO, 3, confidence=True)
    assert best[0].text == wanted and len({one.text for one in best}) == 3
    assert best[0].score > best[1].score >= best[2].score and best[0].confidence > 0.8
    assert textvae("caption", folder, TWO).out == wanted + "\n"
    assert textvae("caption", folder, TWO, "--no-by-sentence").out.count(".") == 1
    write = pipeline("textvae-caption", model=str(folder))
    assert write(TWO)[0]["generated_text"] == wanted
    assert [own[0]["generated_text"] for own in write([TWO, PAIRS[0][0], TWO], batch_size=2)] == [
        wanted,
        PAIRS[0][1],
        wanted,
    ]
    joined = [
        (f"{one[0]} {other[0]}", f"{one[1]} {other[1]}") for one, other in zip(PAIRS[:9], PAIRS[-9:], strict=True)
    ]
    assert translator.evaluate(joined)["bleu"] > 90


def test_a_prefix_starts_the_paragraph_and_a_long_sentence_is_refused_by_its_text(folder):
    translator = hf_textvae.load(folder)
    assert translator.caption(TWO, prefix="The post")[0].endswith(". The bar is blue.")
    with pytest.raises(InputError, match="position 1.*tokens"):
        translator.caption([TWO, TWO + " Der" + " Kreis" * 600])


def test_a_summariser_reads_its_source_whole(tmp_path):
    rows = [(f"{row['source']}. Item {number}.", row["target"][:4]) for number, row in enumerate(pairs(60))]
    hf_textvae.train(rows, tmp_path, task="caption", steps=2, **TINY)
    assert not hf_textvae.load(tmp_path).model.config.by_sentence
