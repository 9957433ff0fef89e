import csv
import gzip
import io
import json
import socket
import unicodedata

import pandas as pd
import pytest
from datasets import Dataset, DatasetDict
from hypothesis import given
from hypothesis import strategies as st

from hf_textvae import InputError
from hf_textvae.data.table import read_table, tidy
from hf_textvae_options import ReadOptions
from tests.helpers import write_jsonl, write_lines

TEXTS = [
    "Good food, slow service",
    'She said "never again"; so did I',
    "N/A",
    "null",
    "007",
    "2024-01-02",
    "Très bon café",
    "It was fine by me",
    "Not at all bad",
    "We will be back",
]


def read(data, **options):
    return list(read_table(data, ReadOptions(**options)).values("text"))


def table_text(header=("id", "text"), separator=",", end="\n", texts=TEXTS):
    writer = csv.writer(buffer := io.StringIO(), delimiter=separator, lineterminator=end)
    writer.writerows([*([header] if header else []), *enumerate(texts)])
    return buffer.getvalue()


def saved(tmp_path, name, content):
    (path := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


SAME = {
    "plain.txt": "\n".join(TEXTS),
    "windows.TXT": "\ufeff" + "\r\n".join(TEXTS) + "\r\n",
    "decomposed.txt": unicodedata.normalize("NFD", "\n".join(TEXTS)),
    "mac.txt": "\r".join(TEXTS),
    "gaps.txt": "\n \n".join(f" {text} " for text in TEXTS),
    "zipped.txt.gz": gzip.compress("\n".join(TEXTS).encode()),
    "plain.csv": table_text(),
    "windows.csv": "\ufeff" + table_text(("text_id", "Text"), end="\r\n"),
    "mac.csv": table_text(end="\r"),
    "semicolons.csv": table_text(separator=";"),
    "tabs.csv": table_text(separator="\t"),
    "declared.csv": "sep=|\n" + table_text(separator="|"),
    "title.csv": "Reviews of May\n\n" + table_text(),
    "padded-title.csv": "Reviews of May;\n;\n" + table_text(separator=";"),
    "preamble.csv": "Exported,2024-05-01\n" + table_text(),
    "blank-rows.csv": table_text().replace("\n", "\n,\n\n"),
    "spaced-header.csv": table_text((" ID", " TEXT ")),
    "unusual-name.csv": table_text(("nr", "Opinion")),
    "one-column.csv": "text\n" + "\n".join(TEXTS),
    "pandas.csv": table_text(("", "text")),
    "pandas-unusual.csv": table_text(("", "opinion")),
    "labelled-title.csv": "Source,Yelp export\n" + table_text(),
    "spaced-name.csv": table_text(("Name, number", "Customer opinion"), separator=";"),
    "classes.csv": table_text(("kind", "opinion")).replace("\n2,", "\ncomment,"),
    "lists.json": json.dumps([[text, 1, "pos"] for text in TEXTS]),
    "twice.csv": table_text(texts=TEXTS[:4]) + table_text(texts=TEXTS[4:]),
    "spreadsheet.tsv": table_text(separator="\t"),
    "script.tsv": "id\ttext\n" + "".join(f"{number}\t{text}\n" for number, text in enumerate(TEXTS)),
    "plain.jsonl": "\n\n".join(json.dumps({"id": 1, "text": text}) for text in TEXTS),
    "strings.jsonl": "\ufeff" + "\r\n".join(map(json.dumps, TEXTS)),
    "list.json": json.dumps([{"text": text} for text in TEXTS], indent=1),
    "wrapped.json": json.dumps({"version": 1, "data": TEXTS}),
    "lines.json": "\n".join(json.dumps({"text": text}) for text in TEXTS),
}


@pytest.mark.parametrize("name", SAME)
def test_every_way_of_saving_gives_the_same_texts_without_the_network(tmp_path, name, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address))
    assert read(saved(tmp_path, name, SAME[name])) == TEXTS
    assert not attempts


def test_objects_and_parquet(tmp_path):
    frame = pd.DataFrame({"stars": range(len(TEXTS)), "Review Text": TEXTS})
    frame.to_parquet(tmp_path / "a.parquet")
    dataset = Dataset.from_pandas(frame)
    for data in (
        TEXTS,
        iter(TEXTS),
        frame,
        frame["Review Text"],
        {"text": TEXTS},
        dataset,
        DatasetDict(train=dataset),
        tmp_path / "a.parquet",
    ):
        assert read(data) == TEXTS


def test_a_hub_id_goes_to_datasets(monkeypatch):
    monkeypatch.setattr("datasets.load_dataset", lambda name: DatasetDict(train=Dataset.from_dict({"text": [name]})))
    assert read("someone/reviews") == ["someone/reviews"]


def test_bare_quotes_in_a_tsv_merge_no_rows(tmp_path):
    texts = ['"It begins here', "and goes on", 'to end here"', '"Quoted" at the start']
    assert read(write_lines(tmp_path / "a.tsv", ["id\ttext", *(f"1\t{text}" for text in texts)])) == texts


@given(
    st.lists(
        st.text(st.sampled_from('ab é,;\t"\n|\u2028'), max_size=12).map(lambda text: tidy(f"x{text}")),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from([(",", "csv"), (";", "csv"), ("\t", "csv"), ("\t", "tsv")]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, texts, form, end):
    assert (
        read(saved(tmp_path_factory.mktemp("csv"), f"a.{form[1]}", table_text(("id", "text"), form[0], end, texts)))
        == texts
    )


@pytest.mark.parametrize(
    "content",
    [
        table_text(header=None),
        "great,pos\nawful stuff,neg\nvery good,pos\n",
        "Lovely\nNot for me\n",
        "review,The soup was cold.\nnews,It rained all day.\n",
        "r1,Great food\nr2,Very bad\n",
        "a,这家餐厅很好吃\nb,这家餐厅不好吃\n",
    ],
)
def test_a_missing_header_is_noticed(tmp_path, content):
    path = saved(tmp_path, "a.csv", content)
    with pytest.raises(InputError, match="`no_header=True`"):
        read(path)
    assert len(read(path, no_header=True, text_column="0")) == len(content.splitlines())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "", "is empty"),
        ("a.csv", "\n\n", "is empty"),
        ("a.csv", "id,text\n", "is empty"),
        ("a.csv", "id,text\n1,fine\n2,too,many\n", "line 3: 3 cells"),
        ("a.csv", "id,text,stars\n1,fine,2\n2,short\n3,fine,2\n", "line 3: 2 cells"),
        ("a.csv", 'id,text\n1,"open\n2,more\n', "line 2: a quote"),
        ("a.csv", "en,de\na dog,ein Hund\na cat,eine Katze\n", "`text_column` one of: 'en', 'de'"),
        ("a.txt", "fine\ncafé\n".encode("cp1252"), "line 2.*`encoding="),
        ("a.txt", "fine\n".encode("utf-16"), "line 1.*`encoding="),
        ("a.txt", "fine\n".encode("utf-16-le"), "line 1.*`encoding="),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2: not valid JSON"),
        ("a.jsonl", '{"text": {"a": 1}}\n', "line 1: found a dict"),
        ("a.jsonl", '{"text": "\\ud83d"}\n', "line 1: half of a surrogate"),
        ("a.txt.gz", b"not gzip", "cannot be read"),
        ("a.parquet", b"not parquet", "cannot be read as Parquet"),
        ("a.xlsx", b"PK", "cannot be read as a workbook"),
        ("a.docx", b"PK", "Save it as"),
        pytest.param("a.txt", "a\n" + "x" * 100_001, "line 2.*limit of 100,000", id="long text"),
        pytest.param("a.jsonl", "x" * 1_000_001, "line 1.*limit of 1,000,000", id="long row"),
    ],
)
def test_bad_files_get_a_message(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, name, content))


def test_commas_in_prose_are_not_separators(tmp_path):
    path = saved(tmp_path, "a.csv", "feedback\nWell, fine\nYes, very good.\nNo, thanks\n")
    with pytest.raises(InputError, match="`text_column`"):
        read(path)
    assert read(path, text_column="feedback") == ["Well, fine", "Yes, very good.", "No, thanks"]
    path = saved(tmp_path, "a.csv", "1;Gut, sehr gut\n2;Na ja, geht so\n")
    assert read(path, no_header=True) == ["Gut, sehr gut", "Na ja, geht so"]


def test_a_named_encoding_is_used(tmp_path):
    for encoding in ("cp1252", "utf-16"):
        assert read(saved(tmp_path, "a.csv", table_text().encode(encoding)), encoding=encoding) == TEXTS
    with pytest.raises(InputError, match="no encoding called 'klingon'"):
        read(tmp_path / "a.csv", encoding="klingon")


def test_missing_files_and_columns_are_named(tmp_path):
    with pytest.raises(InputError, match="no file or folder 'data/nothing.txt'"):
        read("data/nothing.txt")
    with pytest.raises(InputError, match="no column 'body'.*'id', 'text'"):
        read(saved(tmp_path, "a.csv", table_text()), text_column="body")


def test_skipped_rows_are_counted_with_reasons(tmp_path):
    table = read_table(
        write_jsonl(tmp_path / "a.jsonl", [{"text": "a"}, {"text": None}, {"id": 1}, {"text": " "}]), ReadOptions()
    )
    assert (len(table), table.skipped_note()) == (1, "3 without a text (first at line 2)")


def test_splits_of_a_folder(tmp_path):
    write_lines(tmp_path / "train.txt", ["a"])
    write_lines(tmp_path / "dev.txt", ["b"])
    assert [list(read_table(tmp_path, ReadOptions(), split).values("text")) for split in ("train", "validation")] == [
        ["a"],
        ["b"],
    ]
    with pytest.raises(InputError, match="no test split"):
        read_table(tmp_path, ReadOptions(), "test")
