"""Captioned images, as their data sets are published."""

import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image

from hf_textvae import InputError
from hf_textvae.data.table import read_table
from hf_textvae_cli.inputs import image_inputs
from hf_textvae_options import ReadOptions
from hf_textvae_runtime.pictures import open_picture
from tests.data.reading import captions_of, put, texts_of


def coco(**captions):
    return {
        "info": {"year": 2017},
        "images": [{"id": number, "file_name": f"{name}.jpg"} for number, name in enumerate(captions)],
        "annotations": [{"image_id": number, "caption": text} for number, text in enumerate(captions.values())],
    }


@pytest.mark.parametrize("images", ["", "images/"])
@pytest.mark.parametrize("year", [2014, 2017])
def test_coco_has_a_split_for_each_file_and_each_takes_its_own_images(tmp_path, images, year):
    train, val = f"{images}train{year}", f"{images}val{year}"
    files = {
        f"annotations/captions_train{year}.json": coco(a="A dog runs.", b="A cat sits."),
        f"annotations/captions_val{year}.json": coco(a="A bird sings."),
        f"annotations/instances_train{year}.json": {"images": [{"file_name": "a.jpg"}], "annotations": []},
    }
    put(tmp_path, files | dict.fromkeys([f"{train}/a.jpg", f"{train}/b.jpg", f"{val}/a.jpg"]))
    expected = [(f"{train}/a.jpg", "A dog runs."), (f"{train}/b.jpg", "A cat sits.")]
    assert captions_of(tmp_path, tmp_path) == captions_of(tmp_path / next(iter(files)), tmp_path) == expected
    assert captions_of(tmp_path, tmp_path, "validation") == [(f"{val}/a.jpg", "A bird sings.")]
    assert texts_of(tmp_path / next(iter(files))) == ["A dog runs.", "A cat sits."]
    with pytest.raises(InputError, match=f"no test split.*`split='val{year}'`"):
        captions_of(tmp_path, tmp_path, "test")
    with pytest.raises(InputError, match="without captions"):
        captions_of(tmp_path / f"annotations/instances_train{year}.json", tmp_path)


def test_karpathy_has_its_own_splits_and_trains_on_restval(tmp_path):
    places = {
        "a": ("train2014", "train"),
        "b": ("val2014", "restval"),
        "c": ("val2014", "val"),
        "d": ("val2014", "test"),
    }
    images = [
        {
            "filepath": folder,
            "filename": f"{name}.jpg",
            "split": split,
            "sentences": [{"tokens": [], "raw": f"Is {name}"}],
        }
        for name, (folder, split) in places.items()
    ]
    put(tmp_path, {f"{folder}/{name}.jpg": None for name, (folder, _) in places.items()})
    for name in ("dataset_coco.json", "splits/dataset_coco.json"):
        put(tmp_path, {name: {"images": images, "dataset": "coco"}})
        for data in (tmp_path, tmp_path / name):
            assert captions_of(data, tmp_path) == [("train2014/a.jpg", "Is a"), ("val2014/b.jpg", "Is b")]
            assert captions_of(data, tmp_path, "validation") == [("val2014/c.jpg", "Is c")]
            assert captions_of(data, tmp_path, "test") == [("val2014/d.jpg", "Is d")]


def test_flickr8k_is_divided_by_its_lists(tmp_path):
    tokens = 'a.jpg#0\tA dog .\na.jpg#1\t" Hi " it says .\nb.jpg#0\tA cat .\nc.jpg#0\tA cow .\nx.jpg.1#0\tLost .\n'
    files = {"Flickr8k.token.txt": tokens, "Flickr8k.lemma.token.txt": tokens.lower(), "readme.txt": "About"}
    files |= {f"Flickr_8k.{split}Images.txt": f"{name}.jpg\r\n" for split, name in zip(("train", "dev", "test"), "abc")}  # noqa: B905
    put(tmp_path / "Flickr8k_text", files)
    put(tmp_path, dict.fromkeys(f"Flicker8k_Dataset/{name}.jpg" for name in "abcd"))
    for data in (tmp_path, tmp_path / "Flickr8k_text", tmp_path / "Flickr8k_text/Flickr8k.token.txt"):
        assert [text for _, text in captions_of(data, tmp_path)] == ["A dog .", '" Hi " it says .']
        assert captions_of(data, tmp_path, "validation") == [("Flicker8k_Dataset/b.jpg", "A cat .")]
        assert captions_of(data, tmp_path, "test") == [("Flicker8k_Dataset/c.jpg", "A cow .")]
    for data in (tmp_path / "Flickr8k_text/Flickr_8k.testImages.txt", tmp_path / "Flickr8k_text"):
        assert [item.value for item in image_inputs([str(data)], ReadOptions()).items] == [
            str(tmp_path / "Flicker8k_Dataset/c.jpg")
        ]


TABLES = {
    "shapes.token.txt": 'a.jpg#0\tA dog , wet .\nb.jpg#0\t" Hi " it says .\na.jpg#1\tA pup .\n',
    "results_20130124.token": 'a.jpg#0\tA dog , wet .\nb.jpg#0\t" Hi " it says .\na.jpg#1\tA pup .\n',
    "captions.txt": 'image,caption\na.jpg,"A dog , wet ."\nb.jpg,""" Hi "" it says ."\na.jpg,A pup .\n',
    "headless.txt": 'a.jpg,"A dog , wet ."\nb.jpg,""" Hi "" it says ."\na.jpg,A pup .\n',
    "results.csv": 'image_name| comment_number| comment\na.jpg| 0| A dog , wet .\nb.jpg| 0| " Hi " it says .\n'
    "a.jpg| 1   A pup .\n",
    "numbered.csv": 'photo,source,caption_0,caption_1\na.jpg,web,"A dog , wet .",A pup .\n'
    'b.jpg,web,""" Hi "" it says .",\n',
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_of_captions_finds_its_images(tmp_path, name):
    put(tmp_path, {name: TABLES[name], "Images/a.jpg": None, "Images/b.jpg": None})
    shutil.copytree(tmp_path / "Images", tmp_path / "Images/twice")
    expected = [("Images/a.jpg", "A dog , wet ."), ("Images/a.jpg", "A pup ."), ("Images/b.jpg", '" Hi " it says .')]
    assert captions_of(tmp_path / name, tmp_path) == captions_of(tmp_path, tmp_path) == expected


def test_file_names_under_any_column_are_images(tmp_path):
    put(tmp_path, {"a.tsv": "a.jpg#0\tA dog .\na.jpg#1\tA pup .\n", "photos/a.jpg": None})
    found = captions_of(tmp_path / "a.tsv", tmp_path, no_header=True, source_column="0", text_column="1")
    assert found == [("photos/a.jpg", "A dog ."), ("photos/a.jpg", "A pup .")]


def test_images_that_are_not_found_or_not_certain_ask_for_their_folder(tmp_path):
    table = put(tmp_path, {"far/away/text/a.csv": "image,caption\n/old/disk/a.jpg,A dog .\n"}) / "far/away/text/a.csv"
    put(tmp_path, {"one/a.jpg": None, "two/a.jpg": None, "b.csv": "image,caption\na.jpg,A dog .\n"})
    for data, message in ((table, "none is in"), (tmp_path / "b.csv", "which differ")):
        with pytest.raises(InputError, match=f"{message}.*`image_folder`"):
            captions_of(data, tmp_path)
        assert captions_of(data, tmp_path, image_folder=str(tmp_path / "two")) == [("two/a.jpg", "A dog .")]


def test_a_missing_image_is_not_replaced_by_another_splits(tmp_path):
    put(tmp_path, {"train/metadata.csv": "file_name,text\na.jpg,A dog .\nb.jpg,A cat .\n", "train/a.jpg": None})
    put(tmp_path, {"test/b.jpg": None})
    assert captions_of(tmp_path, tmp_path)[1] == ("train/b.jpg", "A cat .")


@pytest.mark.parametrize(
    "tables",
    [
        {"metadata.csv": "file_name,text\ntrain/a.jpg,A dog .\ntest/a.jpg,A cat .\n"},
        {"text/captions.csv": "image,text\ntrain/a.jpg,A dog .\ntest/a.jpg,A cat .\n"},
        {"train.csv": "image,text\na.jpg,A dog .\n", "test.csv": "image,text\na.jpg,A cat .\n"},
        {"captions_train.csv": "image,text\na.jpg,A dog .\n", "captions_test.csv": "image,text\na.jpg,A cat .\n"},
        {"annotations/train.json": coco(a="A dog ."), "annotations/test.json": coco(a="A cat .")},
    ],
    ids=lambda tables: next(iter(tables)),
)
def test_folders_of_splits_whose_captions_lie_outside_them(tmp_path, tables):
    put(tmp_path, tables | {"train/a.jpg": None, "test/a.jpg": None})
    assert captions_of(tmp_path, tmp_path) == [("train/a.jpg", "A dog .")]
    assert captions_of(tmp_path, tmp_path, "test") == [("test/a.jpg", "A cat .")]


def test_a_name_matches_however_its_accents_are_spelt(tmp_path):
    name = unicodedata.normalize("NFD", "café.jpg")
    put(tmp_path, {"metadata.csv": "file_name,text\ncafé.jpg,A café .\n", name: None})
    assert next(read_table(tmp_path, ReadOptions(), paired=True).values("source")).endswith((name, "café.jpg"))
    assert len(captions_of(tmp_path, tmp_path)) == 1


def test_images_without_captions_say_what_to_add(tmp_path):
    with pytest.raises(InputError, match="2 images and no captions"):
        captions_of(put(tmp_path, {"a.jpg": None, "b.jpg": None, "list.txt": "a.jpg\nb.jpg\n"}), tmp_path)


def test_heic_is_read(tmp_path):
    Image.new("RGB", (64, 48), (200, 30, 30)).save(tmp_path / "a.heic")
    picture = open_picture(tmp_path / "a.heic", needed_side=8)
    assert picture.size == (64, 48) and np.abs(np.asarray(picture, int) - (200, 30, 30)).max() < 8
    (tmp_path / "a.heic").write_bytes((tmp_path / "a.heic").read_bytes()[:-10])
    with pytest.raises(InputError, match="a.heic"):
        open_picture(tmp_path / "a.heic")


def test_the_numbers_of_captions_are_not_taken_for_them(tmp_path):
    put(tmp_path, {"a.jpg": None, "b.jpg": None, "metadata.csv": "file_name,comment_number\na.jpg,0\nb.jpg,1\n"})
    with pytest.raises(InputError, match="which column"):
        captions_of(tmp_path, tmp_path)
