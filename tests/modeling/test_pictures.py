import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from hf_textvae import InputError
from hf_textvae_runtime.pictures import open_picture


@pytest.fixture
def picture():
    """Grey, so that every mode can hold it, and unlike itself under any turn or flip."""
    pixels = np.full((32, 48), 255, np.uint8)
    pixels[:16, :16], pixels[16:, 32:] = 0, 128
    return Image.fromarray(pixels).convert("RGB")


def assert_same(path, picture):
    opened = open_picture(path)
    assert (opened.mode, opened.size) == ("RGB", picture.size)
    assert np.abs(np.asarray(opened, int) - np.asarray(picture, int)).mean() < 2


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "png"), ("L", "jpg"), ("LA", "png"), ("RGBA", "png"), ("CMYK", "jpg"), ("CMYK", "tif")]
)
def test_colour_modes(picture, tmp_path, mode, suffix):
    picture.convert(mode).save(path := tmp_path / f"a.{suffix}")
    assert_same(path, picture)


def test_palette(picture, tmp_path):
    picture.quantize(4).save(path := tmp_path / "a.gif")
    assert_same(path, picture)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bits_are_scaled_not_clipped(picture, tmp_path, suffix):
    Image.fromarray(np.asarray(picture.convert("L"), np.uint16) * 257).save(path := tmp_path / f"a.{suffix}")
    assert_same(path, picture)


def test_colours_hidden_under_transparency_do_not_show(picture, tmp_path):
    pixels = np.array(picture.convert("RGBA"))
    pixels[pixels[..., 0] == 255] = (200, 0, 0, 0)
    Image.fromarray(pixels).save(path := tmp_path / "a.png")
    assert_same(path, picture)


@pytest.mark.parametrize(("orientation", "turn"), [(3, 180), (6, 90), (8, 270)])
def test_exif_rotation(picture, tmp_path, orientation, turn):
    exif = Image.Exif()
    exif[0x0112] = orientation
    picture.rotate(turn, expand=True).save(path := tmp_path / "a.jpg", exif=exif)
    assert_same(path, picture)


@pytest.mark.parametrize("side", [12_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(picture, tmp_path, side):
    picture.save(buffer := io.BytesIO(), "PNG")
    data = bytearray(buffer.getvalue())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (path := tmp_path / "huge.png").write_bytes(data)
    with pytest.raises(InputError, match="huge.png.*limit of 120,000,000"):
        open_picture(path)


@pytest.mark.parametrize(
    ("kind", "black", "white"),
    [
        (np.uint16, 0, 4095),
        (np.uint16, 0, 1023),
        (np.int32, 0, 255),
        (np.int32, -1000, 3000),
        (np.float32, 0, 1),
        (np.float32, 0, 255),
        (np.float32, -1, 1),
        (np.float32, 0, 4095),
        (np.float32, 0, 0.01),
    ],
)
def test_other_depths_keep_their_greys(picture, tmp_path, kind, black, white):
    values = black + np.asarray(picture.convert("L")) / 255 * (white - black)
    if kind == np.float32:
        values[0, 0] = np.nan
    Image.fromarray(values.astype(kind)).save(path := tmp_path / "a.tif")
    assert_same(path, picture)
