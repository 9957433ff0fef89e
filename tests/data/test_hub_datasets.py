"""Data sets of the `datasets` library: on the Hub, saved, as Parquet and in memory."""

import gc
import json
import tempfile

import datasets
import numpy as np
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, Features, Translation, TranslationVariableLanguages, Value
from PIL import Image

import hf_textvae
from hf_textvae import InputError
from hf_textvae.data.table import read_table
from hf_textvae.training.dataset import read_dataset
from hf_textvae_options import ReadOptions, TrainingArguments
from hf_textvae_runtime.pictures import open_picture
from tests.data.reading import labelled, pairs_of, put, texts_of
from tests.helpers import TINY, draw_scenes, texts

ID = "hf://datasets/someone/reviews"


@pytest.fixture
def on_the_hub(monkeypatch):
    """Makes any id give that data set, and returns the list of the ids that are asked for."""

    def publish(dataset):
        asked = []
        monkeypatch.setattr(datasets, "load_dataset", lambda name: asked.append(name) or dataset)
        return asked

    return publish


@pytest.fixture(params=["memory", "stream", "parquet", "saved", "saved splits", "hub"])
def stored(request, tmp_path, on_the_hub):
    """Turns a `Dataset` into one of the things that can be given as data."""

    def store(dataset):
        path = tmp_path / "set"
        match request.param:
            case "memory":
                return dataset
            case "stream":
                return dataset.to_iterable_dataset()
            case "parquet":
                (path / "data").mkdir(parents=True)
                dataset.to_parquet(path / "data" / "train-00000-of-00001.parquet")
            case "saved":
                dataset.save_to_disk(path)
            case "saved splits":
                DatasetDict(train_sft=dataset, extra=dataset.select([0])).save_to_disk(path)
            case "hub":
                on_the_hub(DatasetDict(train=dataset))
                return ID
        return path

    return store


def test_classes_have_their_names_and_minus_one_has_none(stored):
    features = Features(text=Value("string"), label=ClassLabel(names=["neg", "pos"]))
    dataset = Dataset.from_dict({"text": list("abcd"), "label": [1, 0, -1, None]}, features)
    assert labelled(stored(dataset), label_column="label") == [("a", "pos"), ("b", "neg"), ("c", ""), ("d", "")]


@pytest.mark.parametrize("kind", [Translation, TranslationVariableLanguages])
def test_translations(stored, kind):
    features = Features(translation=kind(["de", "en"]))
    dataset = Dataset.from_list([{"translation": {"de": "ein Hund", "en": "a dog"}}], features)
    assert pairs_of(stored(dataset), source_column="de", text_column="en") == [("ein Hund", "a dog")]


def test_pictures_in_cells_outlive_their_table_and_leave_no_file(stored, tmp_path, monkeypatch):
    red, blue = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    rows = {"image": [red, blue, red, None], "caption": ["red", "blue", "also red", "lost"], "source": ["web"] * 4}
    data = stored(
        Dataset.from_dict(rows, Features(image=datasets.Image(), caption=Value("string"), source=Value("string")))
    )
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    table = read_table(data, ReadOptions(), paired=True)
    assert list(table.values("text")) == ["red", "also red", "blue"] and table.skipped == {"without a source": 1}
    pictures = list(table.values("source"))
    del table
    gc.collect()
    assert [open_picture(picture).getpixel((0, 0)) for picture in pictures] == [(255, 0, 0), (255, 0, 0), (0, 0, 255)]
    assert pictures[0] == pictures[1] and not [path for path in scratch.rglob("*") if path.stat().st_size > 0]


def test_pil_images_of_any_depth_in_plain_rows():
    deep = Image.fromarray(np.full((4, 4), 65535, np.uint16))
    table = read_table(
        [(deep, "white"), (Image.new("CMYK", (4, 4), (0, 0, 0, 255)), "black")], ReadOptions(), paired=True
    )
    assert [open_picture(picture).getpixel((0, 0)) for picture in table.values("source")] == [(255,) * 3, (0,) * 3]


def test_every_command_takes_pictures_in_parquet(tmp_path, textvae):
    (data := tmp_path / "set" / "data").mkdir(parents=True)
    for seed, (split, count) in enumerate({"train": 24, "test": 3}.items()):
        rows = draw_scenes(tmp_path / split, count, seed)
        for row in rows:
            row["image"] = {"bytes": (tmp_path / split / row.pop("file_name")).read_bytes(), "path": "../../out.png"}
        rows += [{"image": {"bytes": b"torn", "path": "torn.png"}, "captions": ["none"]}] * (split == "train")
        Dataset.from_list(rows).to_parquet(data / f"{split}-00000-of-00001.parquet")
    options = {"task": "caption", "encoder": "scratch", "steps": 1, **TINY}
    with pytest.raises(InputError, match="row 25: torn.png"):
        hf_textvae.train(data.parent, tmp_path / "model", **options)
    model = hf_textvae.train(data.parent, tmp_path / "model", skip_bad=True, **options).out
    assert json.loads(textvae("evaluate", model, data.parent, "--json", "--num-beams", 1).out)["sources"] == 3
    assert hf_textvae.load(model).report(data.parent, tmp_path / "report.html", num_beams=1)["sources"] == 3
    written = textvae("caption", model, data.parent, "--format", "jsonl", "--num-beams", 1).out
    assert [json.loads(line)["image"] for line in written.splitlines()] == ["../../out.png"] * 3


def test_an_id_is_loaded_once_and_spelt_the_same_in_every_command(on_the_hub, tmp_path, textvae):
    lines = list(dict.fromkeys(texts(200)))
    splits = {"train_sft": lines[:80], "dev_sft": lines[80:90], "test_sft": lines[90:100]}
    asked = on_the_hub(DatasetDict({name: Dataset.from_dict({"text": own}) for name, own in splits.items()}))
    assert set(read_dataset("someone/reviews", None, TrainingArguments()).held_out.values("text")) <= {*lines[80:90]}
    assert asked == ["someone/reviews"]
    model = hf_textvae.train(ID, tmp_path / "model", encoder="scratch", steps=1, **TINY).out
    textvae("check", ID)
    textvae("evaluate", model, ID, "--baselines", "--samples", 1, "--split", "dev_sft")
    assert len(textvae("embed", model, ID).out.splitlines()) == 10
    assert asked[1:] == [ID] * 4


def test_a_config_is_asked_for_by_name(tmp_path, monkeypatch):
    configs = [{"config_name": name, "data_files": f"{name}/train.jsonl"} for name in ("de", "fr")]
    files = {"de/train.jsonl": {"text": "ja"}, "fr/train.jsonl": {"text": "oui"}}
    repository = put(tmp_path / "repository", files | {"README.md": f"---\nconfigs: {json.dumps(configs)}\n---\n"})
    load = datasets.load_dataset
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(
        datasets, "load_dataset", lambda _, *name: load(str(repository), *name, cache_dir=tmp_path / "hf")
    )
    for data in (ID, repository):
        assert texts_of(data, dataset_config="fr") == ["oui"]
        for options in ({}, {"dataset_config": "it"}):
            with pytest.raises(InputError, match="`dataset_config` one of: 'de', 'fr'"):
                texts_of(data, **options)
