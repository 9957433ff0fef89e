"""Ordinary uses of a saved model that could give a wrong result in silence."""

import json
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from transformers import AutoModel, AutoProcessor, AutoTokenizer

import hf_textvae
from hf_textvae import InputError
from hf_textvae_runtime.pictures import open_picture
from tests.helpers import texts

FIXTURES = Path(__file__).parents[1] / "fixtures"
TINY = {"steps": 2, "quiet": True}
RAMP = np.linspace(0, 1, 64 * 64).reshape(64, 64)
WITH_ADDRESSES = [f"{text} write to ann@example.com" for text in sorted(set(texts(300)))]


@pytest.fixture(scope="module")
def redacted(tmp_path_factory):
    return hf_textvae.train(WITH_ADDRESSES, tmp_path_factory.mktemp("vae"), hidden_size=32, redact=True, **TINY).out


@pytest.fixture
def folder(redacted, tmp_path):
    return shutil.copytree(redacted, tmp_path / "model")


@pytest.mark.parametrize("name", ["format_1/vae", "format_2/vae", "format_1/translator", "format_2/translator"])
def test_after_a_new_padding_token_no_result_depends_on_the_batch(name):
    model, batch = hf_textvae.load(FIXTURES / name), ["good", "the soup was good and the service was slow ."]
    model.tokenizer.add_special_tokens({"pad_token": "[NEW]"})
    model.model.resize_token_embeddings(len(model.tokenizer))
    alone, together = (model.embed(rows) if "vae" in name else model.score(rows, rows) for rows in (batch[:1], batch))
    np.testing.assert_allclose(together[:1], alone, atol=1e-4)


def test_a_new_end_token_is_refused(folder):
    vae = hf_textvae.load(folder)
    vae.tokenizer.eos_token = vae.tokenizer.pad_token
    with pytest.raises(InputError, match="`eos_token`"):
        vae.save_pretrained(folder)


def test_redacted_training_texts_are_known_after_a_run_that_did_not_redact(redacted, tmp_path):
    continued = hf_textvae.train(texts(300, seed=1), tmp_path, init=redacted, **TINY).out
    data = WITH_ADDRESSES + [f"something new , number {count}" for count in range(5)]
    first, second = (hf_textvae.load(place).evaluate(data, samples=1)["trained_on"] for place in (redacted, continued))
    assert second == first > 0.8 * len(WITH_ADDRESSES)


def test_plain_training_texts_are_known_after_a_run_that_redacted(tmp_path):
    plain = hf_textvae.train(WITH_ADDRESSES, tmp_path / "a", hidden_size=32, **TINY).out
    continued = hf_textvae.train(texts(300, seed=1), tmp_path / "b", init=plain, redact=True, **TINY).out
    data = WITH_ADDRESSES + [f"something new , number {count}" for count in range(5)]
    assert hf_textvae.load(continued).evaluate(data, samples=1)["trained_on"] > 0.8 * len(WITH_ADDRESSES)


def write_deep_png(path, values):
    """Pillow cannot write 16-bit colour."""
    header = struct.pack(">IIBBBBB", *values.shape[1::-1], 16, 2 if values.shape[2] == 3 else 6, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    chunks = (b"IHDR" + header, b"IDAT" + rows, b"IEND")
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def write_deep_tiff(path, values):
    (height, width, channels), data = values.shape, zlib.compress(values.astype("<u2").tobytes())
    tags = {256: width, 257: height, 258: 16, 259: 8, 262: 2, 273: 8, 277: channels, 278: height, 279: len(data)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    path.write_bytes(b"II*\0" + struct.pack("<I", 8 + len(data)) + data + struct.pack("<H", 9) + entries + bytes(4))


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize(("write", "has_alpha"), [(write_deep_png, 0), (write_deep_png, 1), (write_deep_tiff, 0)])
def test_deep_colour_keeps_its_shades(tmp_path, bits, write, has_alpha):
    colours, path = np.dstack([RAMP, RAMP.T / 2, 1 - RAMP]), tmp_path / "picture"
    write(path, np.dstack([colours * (2**bits - 1)] + [np.full_like(RAMP, 65535)] * has_alpha))
    with Image.open(path) as unread:
        for picture in (path, unread):
            assert np.abs(np.asarray(open_picture(picture)) - 255 * colours).max() < 1


@pytest.mark.parametrize(
    ("kind", "white", "stray", "count"),
    [
        (np.uint16, 4095, 65535, 1),
        (np.float32, 1, -9999, 1),
        (np.float32, 1, -9999, 1500),
        (np.float32, 255, -3.4e38, 1500),
        (np.float32, 1, 1e20, 1500),
        (np.int32, 4095, -32768, 1500),
    ],
)
def test_hot_pixels_and_missing_data_leave_the_other_greys(kind, white, stray, count):
    values = (RAMP * white).astype(kind)
    values.flat[:count] = stray
    found = np.asarray(open_picture(Image.fromarray(values)))[..., 0].ravel()
    assert np.abs(found - 255 * RAMP.ravel())[count:].max() < 1
    assert found[0] == (255 if stray > 0 else 0)


def test_an_early_tokenizer_is_mended_once(tmp_path):
    early = FIXTURES / "runs_1a5f526" / "finished"
    hf_textvae.load(early).save_pretrained(tmp_path / "once")
    hf_textvae.load(tmp_path / "once").save_pretrained(tmp_path / "twice")
    before, after = (AutoTokenizer.from_pretrained(place) for place in (early, tmp_path / "once"))
    broken = before("猫")["input_ids"][1:-1]
    assert (before.decode(broken), after.decode(broken)) == ("\N{REPLACEMENT CHARACTER}", "")
    assert (tmp_path / "once/tokenizer.json").read_bytes() == (tmp_path / "twice/tokenizer.json").read_bytes()


@pytest.mark.parametrize("casts", ["bfloat16 half", "half bfloat16 half", "bfloat16 float half bfloat16 half"])
def test_no_chain_of_casts_changes_the_weights(redacted, casts):
    model = AutoModel.from_pretrained(redacted)
    model.no_code.data[:] = 1.234e-6  # where float16 is coarser than bfloat16
    model.no_code.data[::2] = 1.0039101  # where rounding twice differs from rounding once
    model.vouch_for_weights()
    for cast in casts.split():
        getattr(model, cast)().drop_stale_results()
    assert model.config.outlier_calibration


def test_saving_a_fresh_model_leaves_the_config_that_it_was_made_from(redacted, tmp_path):
    model = AutoModel.from_pretrained(redacted)
    before = model.config.to_dict()
    with pytest.warns(UserWarning, match="weights have changed"):
        AutoModel.from_config(model.config).save_pretrained(tmp_path)
    assert model.config.to_dict() == before
    assert AutoModel.from_pretrained(tmp_path).config.outlier_calibration is None


@pytest.mark.parametrize("is_bare", [False, True])
def test_the_report_of_earlier_weights_is_set_aside(folder, is_bare):
    vae, report = hf_textvae.load(folder), folder / "run" / "report.html"
    saver = vae.model if is_bare else vae
    report.write_text("with my notes")
    saver.save_pretrained(folder)
    assert report.exists()
    vae.model.no_code.data += 1
    with pytest.warns(UserWarning, match="weights have changed"):
        saver.save_pretrained(folder)
    assert not report.exists()
    assert [path.read_text() for path in folder.glob("run/earlier-weights-*.html")] == ["with my notes"]


def edit_config(folder, part, key, value):
    config = json.loads((folder / "config.json").read_text())
    config[part][key] = value
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.filterwarnings("ignore:This model is collapsed")
@pytest.mark.parametrize(
    ("part", "key", "value"),
    [
        ("outlier_calibration", "centre", [1]),
        ("outlier_calibration", "longest", None),
        ("outlier_calibration", "shares", []),
        ("training_summary", "held_out", "good"),
        ("training_summary", "unigram_per_token", [5]),
    ],
)
def test_a_damaged_entry_of_the_config_is_named(folder, part, key, value):
    edit_config(folder, part, key, value)
    with pytest.raises(InputError, match="config.json"):
        hf_textvae.load(folder).score(["good food"])


@pytest.mark.filterwarnings("ignore:This model is collapsed")
@pytest.mark.parametrize(("key", "value"), [("held_out", None), ("held_out_per_token", {}), ("settings", None)])
def test_an_empty_entry_of_the_summary_counts_as_absent(folder, key, value):
    edit_config(folder, "training_summary", key, value)
    vae = hf_textvae.load(folder)
    assert len(vae.score(["good food"])) == 1
    assert vae.evaluate(texts(20, seed=2), samples=1)["verdict"] != "healthy"
    vae.save_pretrained(folder)


WITHOUT_PACKAGE = """
import sys
sys.modules["hf_textvae"] = None
from transformers import AutoProcessor, AutoTokenizer
for place in sys.argv[1:]:
    for auto in (AutoTokenizer, AutoProcessor):
        loaded = auto.from_pretrained(place, trust_remote_code=True)
        print(dict(loaded("the soup", text_target="good food", return_tensors=None)))
"""


def test_a_captioners_tokenizer_saved_alone_gives_tokenizer_and_processor(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    places, expected = [tmp_path / "format_1", tmp_path / "format_2"], []
    for place in places:
        tokenizer = hf_textvae.load(FIXTURES / place.name / "translator").tokenizer
        tokenizer.save_pretrained(place)
        for auto in (AutoTokenizer, AutoProcessor):
            expected.append(str(dict(tokenizer("the soup", text_target="good food"))))
            loaded = auto.from_pretrained(place)
            assert str(dict(loaded("the soup", text_target="good food", return_tensors=None))) == expected[-1]
    done = subprocess.run([sys.executable, "-c", WITHOUT_PACKAGE, *places], capture_output=True, text=True)
    assert done.stdout.splitlines() == expected, done.stderr
