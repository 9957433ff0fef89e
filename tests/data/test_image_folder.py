import csv
import json
from pathlib import Path

import pytest

import hf_textvae
from hf_textvae import InputError
from hf_textvae.data.table import read_table
from hf_textvae.training.dataset import read_dataset
from hf_textvae_options import ReadOptions, TrainingArguments
from tests.helpers import TINY, draw_scenes, write_jsonl, write_lines


@pytest.mark.parametrize("layout", ["jsonl", "csv", "coco", "beside"])
def test_every_layout_gives_the_same_pairs(tmp_path, layout):
    rows = draw_scenes(tmp_path, 3)
    expected = [(row["file_name"], caption) for row in rows for caption in row["captions"]]
    (tmp_path / "._000.png").write_bytes(b"left by macOS")
    if layout != "jsonl":
        (tmp_path / "metadata.jsonl").unlink()
    if layout == "csv":
        with open(tmp_path / "metadata.csv", "w", newline="") as file:
            csv.writer(file, delimiter=";").writerows([("File Name", "Caption"), *expected])
    elif layout == "coco":
        images = [{"id": row["file_name"][:3], "file_name": row["file_name"]} for row in rows]
        notes = [{"image_id": name[:3], "caption": caption} for name, caption in expected]
        (tmp_path / "captions_train.json").write_text(json.dumps({"images": images, "annotations": notes}))
    elif layout == "beside":
        for row in rows:
            write_lines((tmp_path / row["file_name"]).with_suffix(".txt"), row["captions"])
    for place in [tmp_path, *tmp_path.glob("metadata.*"), *tmp_path.glob("captions*")]:
        table = read_table(place, ReadOptions(), paired=True)
        assert table.has_images and not table.uncaptioned
        assert (
            list(zip((Path(path).name for path in table.values("source")), table.values("text"), strict=True))
            == expected
        )


def test_bad_images_are_all_listed_and_stop_the_run_unless_skipped(tmp_path):
    data = tmp_path / "data"
    rows = draw_scenes(data, 30)
    (data / "000.png").unlink()
    (data / "001.png").write_bytes(b"not a picture")
    (data / "002.png").write_bytes((data / "002.png").read_bytes()[:100])
    write_jsonl(data / "metadata.jsonl", [*rows[:3], rows[3] | {"captions": []}, *rows[5:]])
    options = {"task": "caption", "encoder": "scratch", "steps": 1, **TINY}
    with pytest.raises(InputError, match="(?s)5 of the images.*`skip_bad=True`") as refusal:
        hf_textvae.train(data, tmp_path / "out", **options)
    assert all(f"00{number}.png" in str(refusal.value) for number in range(5))
    assert not (tmp_path / "out").exists()
    hf_textvae.train(data, tmp_path / "out", skip_bad=True, **options)
    assert hf_textvae.load(tmp_path / "out").model.config.training_summary["training_texts"] == 2 * 23


def test_splits_are_by_image_content(tmp_path):
    rows = draw_scenes(tmp_path, 40)
    for row in list(rows):
        (tmp_path / f"copy-{row['file_name']}").write_bytes((tmp_path / row["file_name"]).read_bytes())
        rows.append(row | {"file_name": f"copy-{row['file_name']}"})
    write_jsonl(tmp_path / "metadata.jsonl", rows)
    corpus = read_dataset(tmp_path, None, TrainingArguments(task="caption"), paired=True)
    train, held_out = ({path[-7:] for path in part.values("source")} for part in (corpus.train, corpus.held_out))
    assert (len(train), len(held_out), train & held_out) == (36, 4, set())
