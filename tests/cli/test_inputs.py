"""Which arguments are texts and which are data, and that each row gives one input."""

import pytest

from hf_textvae import InputError
from hf_textvae_cli.inputs import text_inputs
from hf_textvae_options import ReadOptions
from tests.helpers import write_jsonl, write_lines


def read(*arguments, by_position=True, **options):
    inputs = text_inputs(list(arguments), ReadOptions(**options), {}, False, by_position)
    return [item.value for item in inputs.items]


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    for name in ("jan", "feb"):
        (tmp_path / name).mkdir()
        write_lines(tmp_path / name / "test.txt", [f"written in {name}"])


def test_folders_are_read():
    assert read("jan", "feb") == read("~/jan", "./feb") == ["written in jan", "written in feb"]


@pytest.mark.parametrize(
    "path",
    [
        *["./rv", "../rv", "~/reviews", "/rv", "./my reviews", "jan/x", "jan/my reviews", "/no/such folder"],
        *[".\\rv", "jan\\x", "C:\\x", "C:\\my reviews", "~$reviews.csv"],
        *["reviews.parquet.1", "reviews.csv~", "my reviews.xlsm", "my reviews (1).csv.bak"],
    ],
)
def test_a_path_to_nothing_is_no_text(path):
    with pytest.raises(InputError, match="no file or folder"):
        read(path)


def test_texts_with_slashes_and_stops_are_texts():
    texts = ["jan", "and/or", "24/7", "n/a", "/s as if", "~5 stars", "...", "I use amazon.com", "rated 4.5", "A:/ hm"]
    assert read(*texts) == texts


def test_a_list_of_texts_stops_results_that_only_their_order_can_match(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [{"text": ["one"]}, {"text": ["two", "three"]}])
    with pytest.raises(InputError, match="line 2: a list of texts"):
        read("a.jsonl")
    assert read("a.jsonl", by_position=False) == read("a.jsonl", skip_bad=True) == ["one", "two", "three"]


def test_a_last_row_that_is_written_as_empty_is_a_row(tmp_path):
    write_lines(tmp_path / "a.csv", ["text", "one", '""', ""])
    with pytest.raises(InputError, match="line 3: no text"):
        read("a.csv")
    write_lines(tmp_path / "b.csv", ["text", "one", "", ""])
    assert read("b.csv") == read("a.csv", skip_bad=True) == ["one"]
