"""Texts and pairs of texts, as their data sets are published."""

import datetime
import json

import openpyxl
import pandas as pd
import pytest

from hf_textvae import InputError
from hf_textvae.data.table import read_table
from hf_textvae.training.dataset import read_dataset
from hf_textvae_cli.inputs import text_inputs
from hf_textvae_options import ReadOptions, TrainingArguments
from tests.data.reading import labelled, pairs_of, put, texts_of
from tests.helpers import write_jsonl

PAIRS = [("Geh.", "Go."), ('"Wer ist da?" "Ich."', '"Who is it?" "Me."'), ("Lauf weg!", "Run!")]
GERMAN, ENGLISH = ("".join(f"{text}\n" for text in side) for side in zip(*PAIRS, strict=True))
DE_EN = {"source_column": "de", "text_column": "en"}


@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        ("train.de", "train.en", DE_EN),
        ("train.de", "train.en", {"source_column": "de"}),
        ("train.de", "train.en", {"text_column": "en"}),
        ("train.de-en.de", "train.de-en.en", DE_EN),
        ("europarl-v7.de-en.de", "europarl-v7.de-en.en", DE_EN),
        ("train.de.gz", "train.en.gz", DE_EN),
        ("train.de.txt", "train.en.txt", DE_EN),
        ("train.deu", "train.eng", {"source_column": "deu", "text_column": "eng"}),
        ("train.source", "train.target", {}),
        ("src-train.txt", "tgt-train.txt", {}),
        ("source.txt", "target.txt", {}),
    ],
)
def test_parallel_files_are_pairs(tmp_path, first, second, options):
    put(tmp_path, {first: GERMAN, second: ENGLISH, "README.md": "About", "get.py": "", "get.sh": ""})
    assert pairs_of(tmp_path, **options) == pairs_of(tmp_path / first, **options) == PAIRS


def test_one_side_alone_is_plain_lines(tmp_path):
    put(tmp_path, {"train.de": GERMAN, "train.en": ENGLISH})
    assert texts_of(tmp_path / "train.en") == texts_of(tmp_path, text_column="en") == ENGLISH.splitlines()


def test_nothing_shifts_parallel_lines(tmp_path):
    put(tmp_path, {"train.de": "<url>a</url>\neins\n\nzwei\rdrei\n\nvier\n\n\n", "train.fr": "un\n"})
    put(tmp_path, {"train.en": "\ufeff<url>a</url>\r\none\r\nlost\r\ntwo\u2028three\r\n\r\nfour"})
    assert pairs_of(tmp_path, **DE_EN) == [("eins", "one"), ("zwei\ndrei", "two\u2028three"), ("vier", "four")]
    with pytest.raises(InputError, match="train.de has 8 and .*train.fr has 1"):
        pairs_of(tmp_path, source_column="de", text_column="fr")


def test_parallel_splits_and_references(tmp_path):
    put(
        tmp_path,
        {"train.src": "a b\n", "train.tgt": "c d\n", "test.src": "e f\n", "test.ref0": "g\n", "test.ref1": "h\n"},
    )
    assert pairs_of(tmp_path) == [("a b", "c d")]
    assert pairs_of(tmp_path, "test") == [("e f", "g"), ("e f", "h")]
    for data in (tmp_path, tmp_path / "test.src"):
        assert [item.value for item in text_inputs([str(data)], ReadOptions(), {}, True, True).items] == ["e f"]


@pytest.mark.parametrize("credit", ["", "\t", "\tCC-BY 2.0 (France) Attribution: tatoeba.org #1 (CM) & #2 (Ro)"])
def test_lines_with_tabs_are_pairs_and_never_one_text(tmp_path, credit):
    path = put(tmp_path, {"deu.txt": "".join(f"{de}\t{en}{credit}\n" for de, en in PAIRS)}) / "deu.txt"
    assert pairs_of(path) == PAIRS
    assert pairs_of(path, source_column="1", text_column="0") == [pair[::-1] for pair in PAIRS]
    with pytest.raises(InputError, match="`text_column` one of: '0'"):
        texts_of(path)


def test_tables_named_for_their_languages_are_not_parallel(tmp_path):
    put(tmp_path, {"book_de.txt": "Go.\tGeh.\nRun!\tLauf!\n", "book_fr.txt": "Go.\tVa !\nRun!\tCours !\n"})
    assert pairs_of(tmp_path / "book_de.txt") == [("Go.", "Geh."), ("Run!", "Lauf!")]


def test_lines_with_tabs_may_have_a_header(tmp_path):
    path = put(tmp_path, {"a.txt": "de\ten\n" + "".join(f"{de}\t{en}\n" for de, en in PAIRS)}) / "a.txt"
    assert pairs_of(path, **DE_EN) == PAIRS


def test_a_text_beside_an_id_or_a_class_is_no_pair(tmp_path):
    path = put(tmp_path, {"a.txt": "Very good food.\t1\nNot for me.\t0\nSo so, I think.\t0\n"}) / "a.txt"
    assert labelled(path, label_column="1")[:2] == [("Very good food.", "1"), ("Not for me.", "0")]
    assert texts_of(path, text_column="text")[0] == "Very good food.\t1"
    with pytest.raises(InputError, match="needs a source"):
        pairs_of(path)


@pytest.mark.parametrize(
    "lines",
    [
        ["One\ttab here.", "None here.", "Nor here.", "And\tone here."],
        ["\tIndented, as in a book.", "\tSo is this, too.", "\tAnd this."],
        ["Well, fine", "Yes, good", "No, thanks"],
        ["Review, please", "Yes, good", "No, thanks"],
        ["Summary,", "Yes,good", "No,thanks"],
        ["text", "is a word"],
        ["好,很好", "不,不好", "对,是的"],
    ],
)
def test_plain_lines_stay_plain(tmp_path, lines):
    assert texts_of(put(tmp_path, {"a.txt": "\n".join(lines)}) / "a.txt") == [line.strip() for line in lines]


def test_a_translation_column_is_a_column_for_each_language(tmp_path):
    rows = [{"id": 1, "translation": {"de": de, "en": en}} for de, en in PAIRS]
    assert pairs_of(write_jsonl(tmp_path / "a.jsonl", rows), **DE_EN) == pairs_of(rows, **DE_EN) == PAIRS


def test_pairs_that_mention_an_image_are_text(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"en": en, "de": de, "image": "1.jpg"} for de, en in PAIRS])
    assert pairs_of(path, **DE_EN) == pairs_of(path, text_column="en") == PAIRS
    with pytest.raises(InputError, match="`source_column`"):
        pairs_of(path)


def test_numbered_columns_are_references_only_if_they_are_named_as_such():
    rows = [
        {"id": "1.jpg", "dialogue": "A: Who is it?", "summary1": "A asks.", "summary2": "A wonders.", "topic1": "x"}
    ]
    both = [("A: Who is it?", "A asks."), ("A: Who is it?", "A wonders.")]
    assert pairs_of(rows) == pairs_of(rows, text_column="summary") == both
    assert pairs_of(rows, text_column="summary2") == both[1:]
    assert len(read_table(rows, ReadOptions(), paired=True, usual_columns={"text_column": "summary"})) == 2
    with pytest.raises(InputError, match="`text_column`"):
        texts_of([{"sentence1": "A dog runs.", "sentence2": "A cat sits."}])


@pytest.mark.parametrize(
    "names",
    [
        ("talks.train.jsonl", "talks.dev.jsonl", "talks.test.jsonl"),
        ("train_data.csv", "val_data.csv", "test_data.csv"),
        ("x_train.tsv", "x_dev.tsv", "x_test.tsv"),
        ("TrainSet.txt", "ValidSet.txt", "TestSet.txt"),
        ("wiki.train.tokens", "wiki.valid.tokens", "wiki.test.tokens"),
        ("data/train-00000-of-00001-ab.csv", "data/validation-00000-of-00001-cd.csv", "data/test-00000-of-00001.csv"),
        ("unpacked/train/0000.csv", "unpacked/dev/0000.csv", "unpacked/test/0000.csv"),
    ],
)
def test_splits_are_found_by_a_word_of_their_names(tmp_path, names):
    roles = ("train", "validation", "test")
    for name, role in zip(names, roles, strict=True):
        put(tmp_path, {name: {"text": role} if "json" in name else "text\n" * name.endswith("sv") + role})
    put(tmp_path, {"README.txt": "About", "__MACOSX/._train.txt": b"\0"})
    assert [texts_of(tmp_path, role) for role in roles] == [[role] for role in roles]


def test_splits_that_are_missing_or_several_are_asked_for(tmp_path):
    put(tmp_path, {"a_dev.txt": "dev", "test_2016.txt": "16", "test_2017.txt": "17", "latest.txt": "no"})
    with pytest.raises(InputError, match="no train split, only a_dev, test_2016 and test_2017.*`split='a_dev'`"):
        texts_of(tmp_path)
    with pytest.raises(InputError, match="several test splits.*`split='test_2016'`"):
        texts_of(tmp_path, "test")
    assert (texts_of(tmp_path, split="validation"), texts_of(tmp_path, split="test_2017")) == (["dev"], ["17"])
    with pytest.raises(InputError, match="has no splits"):
        texts_of(tmp_path / "a_dev.txt", split="test")


def test_which_split_is_held_out(tmp_path):
    def held_out(validation=None, **reading):
        dataset = read_dataset(tmp_path, validation, TrainingArguments(reading=ReadOptions(**reading)))
        return {text.split()[0] for text in dataset.held_out.values("text")}

    def add(*names):
        put(tmp_path, {f"{name}.txt": "".join(f"{name} {number}\n" for number in range(30)) for name in names})

    add("train", "val_errors")
    assert (held_out(), held_out("val_errors")) == ({"train"}, {"val_errors"})
    add("dev")
    assert (held_out(), held_out(split="dev")) == ({"dev"}, {"dev"})
    put(tmp_path, {"dev.txt": "dev alone"})
    assert held_out() == {"train"}
    with pytest.raises(InputError, match="under two texts"):
        held_out("dev")


def test_check_shows_data_that_has_no_train_split(tmp_path, textvae):
    write_jsonl(tmp_path / "talks.dev.jsonl", [{"dialogue": "A: Hello there.", "summary": "A greets."}])
    write_jsonl(
        tmp_path / "talks.test.jsonl", [{"dialogue": "A: Bye now.", "summary1": "A goes.", "summary2": "A left."}]
    )
    found = json.loads(textvae("check", tmp_path, "--task", "caption", "--json").out)
    assert (found["splits"], found["reference_columns"]) == (["talks.dev", "talks.test"], ["summary1", "summary2"])
    assert "A greets." in textvae("check", tmp_path, "--task", "caption", "--split", "dev").out


def test_a_folder_for_each_class(tmp_path):
    put(
        tmp_path, {"train/pos/0_9.txt": "Good.\r\n\r\nVery.", "train/pos/1_8.txt": "Fine.", "train/neg/0_1.txt": "Bad."}
    )
    put(tmp_path, {"train/unsup/0_0.txt": "Hm.", "train/urls_pos.txt": "http://a", "train/pos/.DS_Store": b"\0"})
    put(tmp_path, {"test/pos/1": "Yes.", "test/pos/2": "Oh yes.", "test/neg/3": "No.", "imdbEr.txt": "0.1"})
    assert labelled(tmp_path) == [("Bad.", "neg"), ("Good.\n\nVery.", "pos"), ("Fine.", "pos"), ("Hm.", "")]
    assert labelled(tmp_path, "test", label_column="mood") == [("No.", "neg"), ("Yes.", "pos"), ("Oh yes.", "pos")]


def test_a_folder_that_fits_no_layout_says_what_it_has(tmp_path):
    put(tmp_path, {"jan.txt": "a\nb", "feb.txt": "c\nd", "old/notes.pdf": ""})
    with pytest.raises(InputError, match="it has feb.txt, jan.txt and old/. Name the file"):
        texts_of(tmp_path)


def test_numbered_pieces_are_one_table(tmp_path):
    for number in (10, 2):
        pd.DataFrame({"text": [f"piece {number}"]}).to_parquet(tmp_path / f"part-{number}.snappy.parquet")
    assert texts_of(tmp_path) == ["piece 2", "piece 10"]


def test_shards_of_any_name_must_all_be_there(tmp_path):
    put(tmp_path, {f"data-0000{number}-of-00002.jsonl": {"text": f"shard {number}"} for number in range(2)})
    assert texts_of(tmp_path, "test") == ["shard 0", "shard 1"]
    (tmp_path / "data-00000-of-00002.jsonl").unlink()
    with pytest.raises(InputError, match="lacks data-00000-of-00002.jsonl"):
        texts_of(tmp_path)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_gives_cells_as_they_were_typed(tmp_path):
    cells = ["Good food", 7, 2.5, datetime.date(2024, 1, 2), "007", "N/A", "Two\nlines", 12345678901]
    rows = [[], [None, "Reviews of May"], [], [None, "Text", "stars"], *([None, cell, 5] for cell in cells)]
    path = workbook(tmp_path / "a.xlsx", May=rows)
    assert labelled(path, label_column="stars") == [(str(cell), "5") for cell in cells]
    assert next(read_table(path, ReadOptions()).values("line")) == 5


def test_sheets_are_chosen_or_asked_for(tmp_path):
    may, june = ([["review"], [f"Good in {month}"], [f"Bad in {month}"]] for month in ("May", "June"))
    assert texts_of(workbook(tmp_path / "a.xlsx", Notes=[["About this file"]], May=may))[0] == "Good in May"
    path = workbook(tmp_path / "b.xlsx", May=may, June=june)
    for options in ({}, {"sheet": "July"}):
        with pytest.raises(InputError, match="`sheet` one of: .*'May', 'June'"):
            texts_of(path, **options)
    assert texts_of(path, sheet="June")[0] == "Good in June"
    assert texts_of(workbook(tmp_path / "c.xlsx", Train=may, Test=june), "test")[0] == "Good in June"


@pytest.mark.parametrize("others", [["data/old.csv"], ["docs/a.md", "docs/b.md", "notes/c.txt"]], ids=str)
def test_a_table_is_not_passed_over_for_the_folders_beside_it(others, tmp_path):
    put(tmp_path, dict.fromkeys(["reviews.csv", *others], "text\nthe soup was good\n"))
    with pytest.raises(InputError, match="both reviews.csv and"):
        texts_of(tmp_path)
