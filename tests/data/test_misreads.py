"""Files that a plain parser reads wrongly without a word."""

import gzip
import json
import os
import tempfile
from itertools import count

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from hf_textvae import InputError
from hf_textvae.data import dataset
from hf_textvae.data.cells import as_cell, from_cell
from hf_textvae.data.labels import class_names
from hf_textvae.data.readers import json_files, lines
from hf_textvae.data.table import read_table
from hf_textvae_options import ReadOptions
from tests.helpers import write_lines

COMMENTS = ["The soup was cold.", "I want my money back.", "The room was lovely."]


def read(data, **options):
    return list(read_table(data, ReadOptions(**options)).values("text"))


@pytest.mark.parametrize("kinds", [("text", "text", "image"), ("text", "image", "audio"), ("image", "Text", "message")])
def test_a_value_that_is_a_usual_column_name_is_not_the_header(tmp_path, kinds):
    rows = [f"{kind},{comment}" for kind, comment in zip(kinds, COMMENTS, strict=True)]
    assert read(write_lines(tmp_path / "a.csv", ["type,comments", *rows])) == COMMENTS
    with pytest.raises(InputError, match="`no_header=True`"):
        read(write_lines(tmp_path / "b.csv", rows))


def test_a_text_that_is_a_usual_column_name_is_not_the_header(tmp_path):
    rows = [f"{number},{text}" for number, text in enumerate(["text", *COMMENTS])]
    assert read(write_lines(tmp_path / "a.csv", ["id,feedback", *rows])) == ["text", *COMMENTS]


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("a.csv", ["id,text", '1,"Best phone ever', "2,It broke", "3,Slow, too", '4,It is only 5"', "5,Fine by me"]),
        ("a.csv", ["text;stars", '"Best phone ever;5', 'It is only 5";2', "Fine by me;4"]),
        ("a.csv", ["label,text,day", 'pos,"Best phone ever,2024-01-02', 'neg,It is only 5",2024-01-03']),
        ("a.tsv", ["text", '"I never said that.', 'That is all."', "The end came soon."]),
        ("a.csv", ["text", '"great screen', "the battery is poor", 'it is about 15"', "last one here"]),
        ("a.csv", ["text", '"great screen', *["It is fine."] * 500, 'so she said"', '"Good, cheap"']),
        ("a.csv", ["text,label", '"great,very good', "poor one,very bad", 'about 15",good', "last one,bad"]),
        ("a.csv", ["name,text", 'Bob Lee,"great screen', "Cy,poor battery", 'Di,about 15"', "Ed,last one"]),
        ("a.csv", ["id, text", '1, "great screen', "2, poor, slow", '3, about 15"', "4, last one"]),
        ("a.csv", ["name, text", 'Bob, "great screen', 'Di, about 15"', "Ed, last one"]),
        ("a.csv", ["text,stars", '"great screen,4', 'about 15",', "last one,2"]),
        ("a.csv", ["id,text,note", '1,"great screen,', "2,poor battery,", '3,about 15",', "4,last one,seen"]),
        ("a.csv", ["label,text", '好评,"屏幕很好看', "差评,电池不行", '好评,大约15"', "差评,不会再买了"]),
    ],
)
def test_rows_between_two_stray_quotes_are_not_merged(tmp_path, name, rows):
    with pytest.raises(InputError, match="line 2: a quote opens here"):
        read(write_lines(tmp_path / name, rows))


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize("columns", [["text"], ["id", "text"], ["label", "text"], ["text", "label"]], ids="+".join)
def test_real_line_breaks_are_still_read(tmp_path, separator, columns):
    texts = ["Good food\nslow, though\nand dear, too", "One.\nTwo.\nThree.", "It cost\n1,000 pounds", "Fine by me"]
    path = tmp_path / ("a.csv" if separator == "," else "a.tsv")
    pd.DataFrame({"id": range(4), "label": "pos", "text": texts})[columns].to_csv(path, sep=separator, index=False)
    assert read(path) == texts


@pytest.mark.parametrize("columns", [["text"], ["id", "text"], ["label", "text"], ["text", "label"]], ids="+".join)
@pytest.mark.parametrize("labels", [["pos", "neg"], ["好评", ""]], ids=["latin", "chinese"])
@pytest.mark.parametrize(
    "text",
    [
        "Hello,\nmy order has not arrived.\nRegards,\nAnn",
        "Roses are red,\nViolets are blue,\nSugar is sweet,\nAnd so are you,\nMy dear",
        "质量很好,物流很快\n下次还会再来,推荐",
        "床前明月光,疑是地上霜\n" * 5 + "举头望明月,低头思故乡",
        "Good food.\nNice staff.\nWill return.",
        "Pros: light,cheap\nCons: slow,loud",
        "Steps\n1, open it\n2, close it",
    ],
)
def test_a_file_with_one_quoted_text_of_several_lines_is_read(tmp_path, columns, labels, text):
    texts = ["first one here", text, "last one here"]
    frame = pd.DataFrame({"id": range(3), "label": [*labels, labels[0]], "text": texts})
    frame[columns].to_csv(tmp_path / "a.csv", index=False, lineterminator="\n")
    assert read(tmp_path / "a.csv") == texts


@pytest.mark.parametrize("content", ['"id","text"\n1,"a list\n2,of rows"\n', 'id,text\r\n1,"a list\n2,of rows"\r\n'])
def test_a_text_that_looks_like_rows_is_read_from_a_file_that_is_plainly_quoted(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content.encode())
    assert read(tmp_path / "a.csv") == ["a list\n2,of rows"]


@pytest.mark.parametrize("kinds", [["text", "image", "text"], ["image", "text"], ["text"], ["text", "text", "audio"]])
def test_a_chinese_chat_has_its_header_in_the_first_row(tmp_path, kinds):
    texts = ["今天天气很好我们去公园", "看看这张照片怎么样", "你觉得这个怎么样呢"][: len(kinds)]
    rows = map(",".join, zip(kinds, texts, strict=True))
    assert read(write_lines(tmp_path / "a.csv", ["种类,内容", *rows])) == texts


def test_a_json_objects_one_list_is_not_always_its_rows(tmp_path):
    def read_object(content, **options):
        return read(write_lines(tmp_path / "a.json", [json.dumps(content)]), **options)

    assert read_object({"text": COMMENTS[0], "tags": ["hot food", "soup"]}) == COMMENTS[:1]
    assert read_object({"language": "en", "phrases": COMMENTS}) == COMMENTS
    assert read_object({"meta": {"page": 1}, "results": [{"text": text} for text in COMMENTS]}) == COMMENTS
    for name in ("data", "by_id"):
        content = {"labels": ["very good", "very bad"], name: dict(zip("abc", COMMENTS, strict=True))}
        with pytest.raises(InputError, match=f"`text_column` one of: 'labels', '{name}'"):
            read_object(content)
        assert read_object(content, text_column=name) == COMMENTS


def test_empty_json_objects_are_no_rows_and_too_many_are_not_parsed(tmp_path, monkeypatch):
    path = write_lines(tmp_path / "a.json", [json.dumps([{}] * 300)])
    with pytest.raises(InputError, match="is empty"):
        read(path)
    assert read([*[{}] * 300, {"text": "at last"}]) == ["at last"]
    monkeypatch.setattr(json_files, "MAX_JSON_OBJECTS", 100)
    with pytest.raises(InputError, match="100 objects. Save it as .jsonl"):
        read(path)


@pytest.mark.parametrize("orient", ["split", "records", "index", "columns", "table"])
@pytest.mark.parametrize("rows", [2, 3])
def test_every_json_layout_of_pandas(tmp_path, orient, rows):
    frame = pd.DataFrame({"text": COMMENTS[:rows], "label": "a"})
    frame.to_json(tmp_path / "a.json", orient=orient)
    assert read(tmp_path / "a.json") == COMMENTS[:rows]
    frame.to_json(tmp_path / "a.json", orient="split", index=False)
    assert read(tmp_path / "a.json") == COMMENTS[:rows]


@pytest.mark.parametrize(
    ("shards", "message"),
    [
        (["00000-of-00003", "00002-of-00003"], "lacks train-00001-of-00003.txt"),
        (["00000-of-00002"], "lacks train-00001-of-00002.txt"),
        (["1-of-3", "3-of-3"], "lacks train-2-of-3.txt"),
        (["00000-of-00001", "00000-of-00002", "00001-of-00002"], "several sets"),
    ],
)
def test_missing_shards_are_named(tmp_path, shards, message):
    for shard in shards:
        write_lines(tmp_path / f"train-{shard}.txt", ["a text"])
    with pytest.raises(InputError, match=message):
        read(tmp_path)


@pytest.mark.parametrize("first", [0, 1])
def test_shards_are_read_in_the_order_of_their_numbers(tmp_path, first):
    for number in range(first, first + 11):
        write_lines(tmp_path / f"train-{number}-of-11.txt", [f"text {number}"])
    assert read(tmp_path) == [f"text {number}" for number in range(first, first + 11)]


@given(st.text(st.sampled_from("'=+-@ \t1a"), max_size=6))
@example("@bob the dogs' bowls")
@example("''-ing' words")
def test_reading_a_cell_undoes_its_guard_against_formulas(text):
    assert from_cell(as_cell(text)) == text


@pytest.mark.parametrize("text", ["'tis so", "'-' is a hyphen", "'-5", "'-ing' words", "'@home isn't', she said"])
def test_other_apostrophes_are_kept(text):
    assert from_cell(text) == from_cell(as_cell(text)) == text


@pytest.mark.parametrize(
    ("spellings", "classes"),
    [
        (["0.0", "1", "1.0", "", "NA", "NaN", "None"], ["0", "1", "1", "", "", "", ""]),
        (["pos", "neg", "NA", "null", "#N/A"], ["pos", "neg", "", "", ""]),
        (["EU", "NA", "nan"], ["EU", "NA", ""]),
        (["None", "Mild", "1.10", "1.1", "007"], ["None", "Mild", "1.10", "1.1", "007"]),
    ],
)
def test_classes_and_gaps_are_told_apart(spellings, classes):
    assert [class_names(spellings)[spelling] for spelling in spellings] == classes


def test_blank_lines_are_counted_not_kept_and_an_endless_run_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "MAX_BLANK_LINES", 1000)
    for name, rows in (("a.txt", COMMENTS), ("a.csv", ["text", *COMMENTS]), ("a.jsonl", map(json.dumps, COMMENTS))):
        content = "\n".join(rows).encode()
        (path := tmp_path / f"{name}.gz").write_bytes(gzip.compress(b"\n" * 1000 + content))
        table = read_table(path, ReadOptions())
        assert (list(table.values("text")), sum(table.skipped.values())) == (COMMENTS, 1000)
        path.write_bytes(gzip.compress(content + b"\n" * 1002))
        with pytest.raises(InputError, match="limit of 1,000 lines"):
            read(path)


def test_a_text_over_the_limit_stops_the_tokenizer(vae, monkeypatch):
    monkeypatch.setattr("hf_textvae_runtime.batching.CHUNK_CHARACTERS", 5000)
    taken = count()
    endless = ("word " * 600 for _ in taken)
    assert dataset.TokenRows.encode(endless, vae.tokenizer, limit=512).lengths[0] > 512
    assert next(taken) == 2


def test_a_tables_texts_are_in_no_file_that_could_be_left_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    table = read_table(COMMENTS, ReadOptions())
    assert list(table.values("text")) == COMMENTS
    assert os.name == "nt" or not os.listdir(tmp_path)  # Windows lists such a file, and deletes it with the process
