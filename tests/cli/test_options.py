"""One table gives the keywords, the flags, the help and the checks."""

import pytest

import hf_textvae
from hf_textvae import InputError
from hf_textvae.modeling import configuration
from hf_textvae_options import TRAINING_OPTIONS, flag
from tests.helpers import texts, write_lines


def test_help_lists_every_option_under_its_group(textvae):
    sections = textvae("train", "--help").out.split("\n\n")
    for name, option in TRAINING_OPTIONS.items():
        (section,) = (text for text in sections if text.startswith(f"{option.group}:"))
        assert flag(name) in section.split()


def test_the_table_offers_the_mixers_that_a_model_takes():
    assert set(TRAINING_OPTIONS["mixer"].choices) == set(configuration.MIXERS)
    assert set(TRAINING_OPTIONS["encoder_mixer"].choices) == set(configuration.ENCODER_MIXERS)


@pytest.mark.parametrize(
    ("options", "keyword", "spelt"),
    [
        ({"task": "lm", "rate": 5}, "`rate` has no use.*`task='vae'`", "--task vae"),
        ({"hidden_size": 0}, "`hidden_size` is", "--hidden-size is"),
        ({"minutes": 1e308}, "`minutes` is", "--minutes is"),
        ({"text_column": "body"}, "Give `text_column` one of", "Give --text-column one of"),
        ({"device": "abacus"}, "Give `device` cpu", "Give --device cpu"),
    ],
)
def test_a_message_names_the_keyword_in_python_and_the_flag_in_a_command(tmp_path, textvae, options, keyword, spelt):
    data = write_lines(tmp_path / "a.csv", ["text,stars", *(f'"{text}",5' for text in texts(40))])
    with pytest.raises(InputError, match=keyword) as refusal:
        hf_textvae.train(data, tmp_path / "run", **options)
    flags = [word for name, value in options.items() for word in (flag(name), value)]
    printed = textvae("train", data, "--out", tmp_path / "run", *flags, status=2).err
    assert spelt in printed and "`" not in printed and "--" not in str(refusal.value)
