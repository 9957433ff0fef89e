"""Each verdict, on a model really trained to deserve it."""

import random
import shutil

import numpy as np
import pytest

import hf_textvae
from hf_textvae import Captioner, InputError
from hf_textvae.evaluation import captions
from hf_textvae.evaluation.verdict import judge
from hf_textvae.inference.decoding import Candidate
from hf_textvae.modeling.summary import TrainingSummary
from hf_textvae_cli.parser import build_parser
from tests.helpers import TINY, draw_scenes, pairs, reviews, texts, write_jsonl
from tests.training.choosing import arguments

FRESH = texts(200, seed=7)
FAULTS = {
    "collapsed": (3000, {"steps": 200, "kl_weight": 1.0}),
    "undertrained": (3000, {"steps": 10}),
    "overfitted": (60, {"steps": 200, "dropout": 0, "word_dropout": 0, "keep": "last", "hidden_size": 64}),
    "prior_mismatch": (3000, {"steps": 300, "kl_weight": 0, "no_code_share": 0}),
}


@pytest.mark.parametrize("verdict", FAULTS)
def test_each_fault_gets_its_own_verdict(verdict, tmp_path, capsys):
    count, options = FAULTS[verdict]
    result = hf_textvae.train(texts(count), tmp_path, **TINY | {"quiet": False} | options)
    warned = "may be collapsing" in capsys.readouterr().err
    shutil.rmtree(tmp_path / "run")
    figures = hf_textvae.evaluate(tmp_path, FRESH, samples=2)
    assert (result.figures["verdict"], figures["verdict"], figures["copied_samples"]) == (verdict, verdict, None)

    args, more = build_parser().parse_known_args(figures["next_command"].split()[1:])
    assert args.command == "train"
    arguments({name[2:]: value for name, value in zip(more[::2], more[1::2], strict=True)})
    if verdict == "collapsed":
        assert warned
        with pytest.warns(UserWarning, match="will not depend on the input"):
            hf_textvae.load(tmp_path).reconstruct(FRESH[:1])


def test_a_probe_finds_the_label_in_the_latents_of_a_well_trained_model(tmp_path):
    options = {"hidden_size": 64, "batch_tokens": 640, "latent_size": 32, "rate": 12, "label_column": "sentiment"}
    hf_textvae.train(reviews(8000), tmp_path, steps=1200, editor="none", quiet=True, **options)
    assert hf_textvae.evaluate(tmp_path, reviews(200, seed=7), samples=1)["probe_accuracy"] > 0.8


def test_a_good_model_is_healthy_and_its_figures_repeat(vae):
    data = reviews(200, seed=7)
    figures = vae.evaluate(data, samples=4)
    assert figures == vae.evaluate(data, samples=4)
    assert figures["verdict"] == "healthy"
    assert figures["nll"] < figures["elbo_nll"] == pytest.approx(figures["kl"] + figures["reconstruction_loss"])
    assert sum(figures["kl_per_dimension"]) == pytest.approx(figures["kl"], rel=1e-4)
    assert 0 < figures["copied_samples"] < 0.5
    stated = ("upper bound, 4 samples", "N(0, I)", "tokenizer bpe", f"data {200 - figures['trained_on']} texts")
    assert all(part in figures["protocol"] for part in stated)


def test_a_wide_ratio_of_two_small_losses_is_not_overfitting():
    """The figures of a translator whose held-out loss was still falling."""
    figures = {"task": "caption", "nll": 1.51, "texts": 1, "tokens": 1, "source_gain": 66.2}
    run = {
        "held_out_per_token": {"loss": 1.51, "best_nll": 1.51},
        "unigram_per_token": 5.79,
        "bigram_per_token": 3.76,
        "training_per_token": 0.82,
    }
    assert judge(figures, TrainingSummary(**run), 0)["verdict"] == "healthy"
    assert judge(figures, TrainingSummary(**run, rise_above_best=0.1), 0)["verdict"] == "overfitted"


def test_other_data_is_not_taken_for_a_fault_of_training(vae):
    figures = vae.evaluate([pair["target"] for pair in pairs(30)], samples=1)
    assert figures["verdict"] != "overfitted" and "unlike the training data" in figures["evidence"][-1]


def test_a_model_with_no_run_behind_it_is_still_judged(vae):
    vae.model.config.training_summary = None
    figures = vae.evaluate(FRESH, samples=1)
    assert figures["verdict"] == "healthy" and any("cannot be judged" in line for line in figures["evidence"])


def test_long_texts_are_counted(vae):
    figures = vae.evaluate([*FRESH[:10], "word " * 600], samples=1, keep_training_texts=True)
    assert (figures["texts"], figures["too_long"]) == (10, 1)


def test_unknown_words_leave_bits_per_byte_unknown(tmp_path):
    model = hf_textvae.load(hf_textvae.train(texts(2000), tmp_path, task="lm", tokenizer="words", steps=2, **TINY).out)
    assert model.evaluate(FRESH)["bits_per_byte"] > 0
    assert model.evaluate([*FRESH, "zebra"])["bits_per_byte"] is None


def test_unfit_data_is_refused(vae, scenes, translator_folder, captioner_folder):
    for model, data, message in [
        (vae, [], "is empty"),
        (vae, ["one text"], "under two"),
        (vae, scenes, "reads text, and .* holds images"),
        (translator_folder, FRESH, "needs a source"),
        (captioner_folder, pairs(5), "reads images, and .* holds text"),
    ]:
        with pytest.raises(InputError, match=message):
            hf_textvae.evaluate(model, data)


def test_a_good_captioner_is_healthy(captioner_folder, scenes):
    figures = hf_textvae.evaluate(captioner_folder, scenes)
    assert (figures["verdict"], figures["sources"], figures["texts"]) == ("healthy", 16, 32)
    assert figures["bleu"] > 90 and figures["source_gain"] > 3


def test_a_captioner_that_ignores_its_images_is_collapsed(tmp_path):
    rows = draw_scenes(tmp_path / "data", 400)
    shuffled = random.Random(0).sample([row["captions"] for row in rows], len(rows))
    write_jsonl(
        tmp_path / "data" / "metadata.jsonl", [row | {"captions": own} for row, own in zip(rows, shuffled, strict=True)]
    )
    result = hf_textvae.train(tmp_path / "data", tmp_path / "out", task="caption", encoder="scratch", steps=60, **TINY)
    assert result.figures["verdict"] == "collapsed"


def test_a_miss_is_put_down_to_the_search_or_the_model(translator_folder, monkeypatch):
    translator = Captioner.from_pretrained(translator_folder)
    rows = [{"source": "1 2", "target": "eins zwei"}, {"source": "3 4", "target": "sieben null"}]
    figures = translator.evaluate(rows, keep_training_texts=True)
    assert [figures[name] for name in ("misses", "model_errors", "search_errors")] == [1, 1, 0]
    monkeypatch.setattr(
        captions.Writer, "write", lambda *_: [[Candidate("null null", np.nan)], [Candidate("drei vier", np.nan)]]
    )
    figures = translator.evaluate(rows, keep_training_texts=True)
    assert [figures[name] for name in ("misses", "model_errors", "search_errors")] == [2, 1, 1]


@pytest.mark.parametrize(
    ("run", "verdict"),
    [({"epochs": 0.7}, "healthy"), ({"epochs": 3}, "overfitted"), ({"epochs": 0.7, "init": "MODEL"}, "overfitted")],
)
def test_one_pass_is_not_overfitting(run, verdict):
    losses = {"training_per_token": 0.9, "held_out_per_token": {"loss": 2.9, "best_nll": 2.9}}
    figures = {"task": "caption", "texts": 10, "tokens": 100, "nll": 29.0, "source_gain": 50.0}
    assert judge(figures, TrainingSummary(**run, **losses), 7.5)["verdict"] == verdict
