"""Making data sets as they are published, and reading them back."""

import gzip
import json
import zlib
from pathlib import Path

from PIL import Image

from hf_textvae.data.table import read_table
from hf_textvae_options import ReadOptions


def put(folder, files):
    """A file's content is a string, bytes, or something for JSON. An image is given as None, and no two are alike."""
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("RGB", (8, 8), tuple(zlib.crc32(name.encode()).to_bytes(4)[:3])).save(path)
            continue
        if not isinstance(content, bytes):
            content = (content if isinstance(content, str) else json.dumps(content)).encode()
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return folder


def texts_of(data, role="train", **options):
    return list(read_table(data, ReadOptions(**options), role).values("text"))


def labelled(data, role="train", **options):
    table = read_table(data, ReadOptions(**options), role)
    return list(zip(table.values("text"), table.labels(), strict=True))


def pairs_of(data, role="train", **options):
    table = read_table(data, ReadOptions(**options), role, paired=True)
    assert not table.has_images
    return list(zip(table.values("source"), table.values("text"), strict=True))


def captions_of(data, root, role="train", **options):
    """With each image's path from `root`."""
    table = read_table(data, ReadOptions(**options), role, paired=True)
    assert table.has_images and not table.uncaptioned
    images = [Path(image).relative_to(root).as_posix() for image in table.values("source")]
    return list(zip(images, table.values("text"), strict=True))
