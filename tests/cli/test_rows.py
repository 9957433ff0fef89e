"""Results that line up with the user's rows, and files that can be read again."""

import io
import json
import sys

import numpy as np
import pytest

from tests.helpers import texts, write_lines

TEXTS = texts(3, seed=2)


@pytest.mark.parametrize(
    ("name", "rows", "line"),
    [
        ("a.txt", [TEXTS[0], "", *TEXTS[1:], ""], 2),
        ("a.csv", ["text", "the soup", '""', "the room", "the bed", ""], 3),
        ("a.csv", ["id,text", "1,the soup", "", ",", "3,the room", "4,the bed", ","], 4),
        ("-", [TEXTS[0], "", *TEXTS[1:]], 2),
    ],
)
def test_an_empty_row_stops_results_that_only_their_order_can_match(
    textvae, vae_folder, tmp_path, monkeypatch, name, rows, line
):
    def embed(*options, status=0):
        monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(rows)))
        data = name if name == "-" else write_lines(tmp_path / name, rows)
        return textvae("embed", vae_folder, data, *options, status=status)

    for options in ([], ["--out", tmp_path / "z.npy"]):
        assert f"line {line}: no text" in embed(*options, status=2).err
    assert [bool(json.loads(row)["text"]) for row in embed("--format", "jsonl").out.splitlines()] == [True] * 3
    assert "Skipped" in embed("--skip-bad", "--out", tmp_path / "z.npy").err
    assert len(np.load(tmp_path / "z.npy")) == 3


def test_a_table_that_we_wrote_gives_the_same_texts_again(textvae, vae_folder, tmp_path):
    tweets = ["@support thanks!", "- great food, slow service", "+1 to this", "'=quoted", "'tis plain"]
    data = write_lines(tmp_path / "a.txt", tweets)
    for name in ("b.csv", "b.tsv"):
        textvae("score", vae_folder, data, "--out", tmp_path / name)
        assert "'@support" in (tmp_path / name).read_text("utf-8")
        assert textvae("score", vae_folder, tmp_path / name).out == textvae("score", vae_folder, data).out


def test_augmented_lines_are_texts_alone(textvae, vae, vae_folder, tmp_path):
    textvae("augment", vae_folder, TEXTS[0], "--seed", 0, "--out", tmp_path / "more.txt")
    assert (tmp_path / "more.txt").read_text().splitlines() == [text for text, _ in vae.augment(TEXTS[0], seed=0)[0]]


@pytest.mark.parametrize("kind", ["txt", "csv", "tsv", "jsonl"])
def test_no_format_steers_a_terminal(textvae, vae_folder, tmp_path, monkeypatch, kind):
    hostile = "a \x1b]0;title\x07 \x9b31m b \u202egnp.exe"
    data = write_lines(tmp_path / "a.txt", [hostile])
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    printed = textvae("score", vae_folder, data, "--format", kind).out + textvae("check", data, "--json").out
    assert "title" in printed and not set("\x1b\x07\x9b\u202e") & set(printed)
    textvae("score", vae_folder, data, "--out", tmp_path / "kept.csv")
    assert hostile in (tmp_path / "kept.csv").read_text("utf-8")
