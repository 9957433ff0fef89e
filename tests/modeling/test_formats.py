import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModel

import hf_textvae
from hf_textvae import InputError
from hf_textvae.modeling.configuration import FORMAT_VERSION
from tests.fixtures.make import outputs

FIXTURES = Path(__file__).parents[1] / "fixtures"
KINDS = ["vae", "lm", "translator", "captioner"]


def test_every_format_has_fixtures():
    assert all((FIXTURES / f"format_{version}" / "vae").is_dir() for version in range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("format_*/*")), ids=lambda path: "-".join(path.parts[-2:]))
def test_every_format_still_gives_its_outputs(folder):
    assert folder.name == "words" or not any(AutoModel.from_pretrained(folder, output_loading_info=True)[1].values())
    found, expected = outputs(folder), json.loads((folder / "expected.json").read_text())
    assert found["texts"] == expected["texts"]
    assert found["numbers"] == pytest.approx(expected["numbers"], abs=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_a_later_format_is_refused_by_name(kind, tmp_path):
    folder = shutil.copytree(FIXTURES / "format_1" / kind, tmp_path / kind)
    config = json.loads((folder / "config.json").read_text())
    assert config["format_version"] == 1
    config |= {"format_version": 99, "decoder": {"model_type": "from_the_future"}}
    (folder / "config.json").write_text(json.dumps(config))
    for load in (hf_textvae.load, AutoModel.from_pretrained):
        with pytest.raises(InputError, match="format_version 99.*Upgrade"):
            load(folder)


def test_nothing_is_unpickled(tmp_path):
    folder = shutil.copytree(FIXTURES / "format_1" / "lm", tmp_path / "lm")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(OSError, match="model.safetensors"):
        AutoModel.from_pretrained(folder)


def test_missing_weights_are_refused_not_made_up(tmp_path):
    folder = shutil.copytree(FIXTURES / "format_1" / "vae", tmp_path / "vae")
    shutil.copy(FIXTURES / "format_1" / "lm" / "model.safetensors", folder)
    with pytest.raises(InputError, match="do not match"):
        hf_textvae.load(folder)
