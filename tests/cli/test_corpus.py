import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

from tests.helpers import reviews, texts, write_lines

ROWS = pd.DataFrame(reviews(120, seed=12)).drop_duplicates("text")


@pytest.fixture
def table(tmp_path):
    ROWS.assign(cluster="mine", similarity="=1+1").to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


def test_similar_prints_texts_or_writes_whole_rows(textvae, meaning_folder, table):
    query = ROWS.text.iloc[7]
    assert textvae("similar", meaning_folder, table, query, "-n", 2).out.splitlines()[0] == f"1.000\t{query}"
    printed = textvae("similar", meaning_folder, table, "=soup", query, "-n", 2, "--format", "csv").out
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert len(rows) == 4 and not rows[0]["query"].startswith("=") and not rows[0]["similarity"].startswith("=")
    assert (rows[2]["text"], rows[2]["topic"], rows[2]["textvae_similarity"]) == (query, ROWS.topic.iloc[7], "1.0")
    assert "The query at position 0 is ''" in textvae("similar", meaning_folder, table, "", status=2).err


def test_cluster_shows_the_groups_and_adds_them_to_the_rows(textvae, meaning_folder, table, tmp_path):
    shown = textvae("cluster", meaning_folder, table, "-n", 3, "--out", out := tmp_path / "out.jsonl").out
    rows = pd.read_json(out, lines=True)
    assert list(rows.text) == list(ROWS.text) and set(rows.cluster) == {"mine"}
    for (number, name), count in rows.value_counts(["textvae_cluster", "cluster_name"]).items():
        assert f"{number}. {name} ({count})" in shown
    assert "exists" in textvae("cluster", meaning_folder, table, "--out", out, status=2).err
    assert (
        textvae("cluster", meaning_folder, table, "--format", "txt").out.splitlines()[0].split("\t")[2] == ROWS.text[0]
    )


def test_grow_writes_the_users_columns_and_says_what_it_gained(textvae, meaning_folder, tmp_path):
    few = pd.DataFrame({"Message": ROWS.text, "Kind": ROWS.topic.where(ROWS.index < 30)})
    few.to_csv(labelled := tmp_path / "few.csv", index=False)
    more, out = write_lines(tmp_path / "more.txt", texts(100, seed=13)), tmp_path / "grown.csv"
    printed = textvae(
        "grow",
        meaning_folder,
        labelled,
        "--text-column",
        "Message",
        "--unlabelled",
        more,
        "--per-label",
        4,
        "--out",
        out,
    )
    grown = pd.read_csv(out)
    assert list(grown.columns) == ["Message", "Kind"] and set(grown.Kind) == set(ROWS.topic[:30])
    assert f"Wrote {len(grown)} new texts" in printed.out and "classifier of words: " in printed.out
    assert "count as unlabelled" in printed.err


def test_grow_refuses_what_it_cannot_use(textvae, meaning_folder, vae_folder, table, tmp_path):
    out, plain = ["--out", tmp_path / "grown.csv"], write_lines(tmp_path / "plain.txt", texts(9))
    assert "--label-column" in textvae("grow", meaning_folder, plain, *out, status=2).err
    assert "default --encoder" in textvae("grow", vae_folder, table, *out, status=2).err
    assert ".csv, .tsv, .jsonl" in textvae("grow", meaning_folder, table, "--out", tmp_path / "a.txt", status=2).err
    assert not (tmp_path / "grown.csv").exists()


def test_sample_writes_a_label_column(textvae, meaning_folder):
    for flags in (["--all-labels"], ["--label", "negative", "--label", "positive"]):
        lines = textvae("sample", meaning_folder, *flags, "-n", 2, "--seed", 0, "--format", "jsonl").out.splitlines()
        assert [json.loads(line)["label"] for line in lines] == ["negative"] * 2 + ["positive"] * 2
    assert "\t" not in textvae("sample", meaning_folder, "--label", "positive").out


def test_embed_writes_one_part(textvae, meaning_folder, table, tmp_path):
    for part, size in (("meaning", 48), ("wording", 12)):
        textvae("embed", meaning_folder, table, "--part", part, "--out", tmp_path / f"{part}.npy")
        assert np.load(tmp_path / f"{part}.npy").shape == (len(ROWS), size)
