"""Nothing that was trained is lost, and what can be refused is refused before the first step."""

import json
import shutil
import signal
from collections import namedtuple
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import hf_textvae
from hf_textvae import InputError
from hf_textvae.baselines import train_autoencoder
from hf_textvae.training.editor_objective import EditorObjective
from hf_textvae.training.train import Stopped
from hf_textvae.training.trainer import Trainer
from tests.helpers import TINY, reviews, texts, write_jsonl

RELEASED = Path(__file__).parents[1] / "fixtures" / "runs_1a5f526"
ROWS = reviews(300)
OPTIONS = {"steps": 6, "label_column": "sentiment", "calibrate": True, **TINY}
STEPS = {
    "calibrating": "hf_textvae.training.tasks.text.fit_temperature",
    "prior": "hf_textvae.modeling.prior.MixturePrior.fit",
    "outliers": "hf_textvae.training.tasks.vae.fit_outlier_scale",
    "attribute": "hf_textvae.training.tasks.vae.fit_attribute",
    "evaluating": "hf_textvae.evaluation.evaluator.Evaluator.evaluate_run",
    "n-gram": "hf_textvae.training.tasks.closing_evaluation.ngram_figures",
    "report": "hf_textvae.training.tasks.closing_evaluation.render_report",
}


def weights(folder):
    return load_file(folder / "model.safetensors")


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return hf_textvae.train(ROWS, tmp_path_factory.mktemp("whole"), **OPTIONS)


@pytest.mark.parametrize("step", STEPS)
def test_a_finishing_step_that_fails_costs_only_itself(tmp_path, monkeypatch, whole, step):
    with (
        monkeypatch.context() as patch,
        pytest.warns(UserWarning, match=f"saved, but .*{step}.*no luck.*`resume=True`"),
    ):
        patch.setattr(STEPS[step], failing(RuntimeError("no luck")))
        result = hf_textvae.train(ROWS, tmp_path, **OPTIONS)
    model = hf_textvae.load(tmp_path).model
    assert torch.equal(model.no_code, weights(whole.out)["no_code"]) and len(result.failed_steps) == 1
    done = {
        "prior": model.prior.means.any(),
        "outliers": model.config.outlier_calibration,
        "attribute": model.config.attributes,
        "evaluating": result.figures,
    }
    assert [name for name, found in done.items() if not found] == [step] * (step in done)
    assert result.report.exists() == (step not in ("evaluating", "report"))
    assert hf_textvae.train(ROWS, tmp_path, resume=True, **OPTIONS).figures == whole.figures
    assert not (tmp_path / "run" / "pending").exists()


def test_a_run_killed_while_it_finishes_has_left_its_model(tmp_path, monkeypatch, whole):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(STEPS["calibrating"], failing(SystemExit()))
        hf_textvae.train(ROWS, tmp_path, **OPTIONS)
    assert len(hf_textvae.load(tmp_path).reconstruct("the soup")) == 1
    assert "no verdict" in (tmp_path / "README.md").read_text()
    hf_textvae.train(ROWS, tmp_path, resume=True, **OPTIONS)
    torch.testing.assert_close(weights(tmp_path), weights(whole.out), rtol=0, atol=0)
    assert "## Verdict" in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize("overwrite", [False, True])
def test_one_command_with_resume_starts_continues_and_then_does_nothing(tmp_path, monkeypatch, whole, overwrite):
    steps, step = [], Trainer.training_step

    def counted(self):
        step(self)
        steps.extend([self.state.step] * self.task.has_kl)  # not the editor's
        if self.state.step == 2 and self.task.has_kl:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Trainer, "training_step", counted)
    options = OPTIONS | {"resume": True, "overwrite": overwrite}
    with pytest.raises(Stopped):
        hf_textvae.train(ROWS, tmp_path, **options)
    for _ in range(2):
        assert hf_textvae.train(ROWS, tmp_path, **options).figures["nll"] == whole.figures["nll"]
    assert len(steps) == 6
    if overwrite:
        hf_textvae.train(ROWS, tmp_path, **options | {"steps": 1})
        assert len(steps) == 7
    else:
        with pytest.raises(InputError, match="another run, which has finished: `steps` was 6 and is now 1"):
            hf_textvae.train(ROWS, tmp_path, **options | {"steps": 1})


def test_a_run_that_is_stopped_in_its_editor_keeps_its_model_and_is_resumed(tmp_path, monkeypatch, whole):
    with monkeypatch.context() as patch, pytest.raises(Stopped, match="editor"):
        patch.setattr(EditorObjective, "count_tokens", lambda _, rows: signal.raise_signal(signal.SIGINT) or len(rows))
        hf_textvae.train(ROWS, tmp_path, **OPTIONS)
    assert hf_textvae.load(tmp_path).attributes == {}
    assert hf_textvae.train(ROWS, tmp_path, resume=True, **OPTIONS).attributes == whole.attributes != {}


def test_an_autoencoders_command_can_be_repeated_too(tmp_path):
    first, second = (train_autoencoder(torch.eye(8).numpy(), tmp_path, steps=3, resume=True) for _ in range(2))
    assert first.figures == second.figures


def test_a_run_that_the_released_commit_left_unfinished_is_resumed(tmp_path, capsys):
    folder = shutil.copytree(RELEASED / "unfinished", tmp_path / "run")
    options = json.loads((RELEASED / "options.json").read_text())
    result = hf_textvae.train(RELEASED / "data.jsonl", folder, resume=True, **options)
    assert "Resuming at step 5" in capsys.readouterr().err and not result.failed_steps
    torch.testing.assert_close(weights(folder), weights(RELEASED / "finished"), rtol=1e-3, atol=1e-3)


def test_a_run_that_the_released_commit_finished_keeps_all_that_it_had(tmp_path, textvae):
    folder, data = shutil.copytree(RELEASED / "finished", tmp_path / "run"), RELEASED / "data.jsonl"
    card = (folder / "README.md").read_bytes()
    textvae("fit-attribute", folder, data, "--name", "again", "--steps", 3)
    hf_textvae.load(folder).save_pretrained(tmp_path / "copy")
    for place in (folder, tmp_path / "copy"):
        vae = hf_textvae.load(place)
        assert vae.attributes == {"label": ["0.0", "1.0", "NA"], "again": ["0", "1"]}
        assert (place / "README.md").read_bytes() == card
        figures = vae.evaluate(data, samples=1)
        assert (figures["texts"], figures["trained_on"], figures["verdict"]) == (9, 91, "undertrained")
    with pytest.raises(InputError, match="has finished: it left no record of its options"):
        hf_textvae.train(data, folder, resume=True)


def test_classes_of_five_are_enough_though_some_are_held_out(tmp_path):
    rows = [
        {"text": text, "label": f"c{number % 20}"} for number, text in enumerate(list(dict.fromkeys(texts(120)))[:100])
    ]
    assert not hf_textvae.train(rows, tmp_path, steps=2, label_column="label", **TINY).failed_steps
    assert len(hf_textvae.load(tmp_path).attributes["label"]) == 20


def test_what_would_fail_at_the_end_is_refused_before_the_first_step(tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "training_step", failing(AssertionError("a step was taken")))
    rare = [{"text": f"rare {number}" + " word" * 600 * (number == 4), "sentiment": "rare"} for number in range(5)]
    with pytest.raises(InputError, match="'rare' of 'sentiment' has 4 different texts that fit"):
        hf_textvae.train(ROWS + rare, tmp_path / "a", **OPTIONS)
    with pytest.raises(InputError, match="`card_note` holds bytes"):
        hf_textvae.train(ROWS, tmp_path / "a", card_note="caf\udce9", **OPTIONS)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    with pytest.raises(InputError, match="MB are free"):
        hf_textvae.train(ROWS, tmp_path / "a", **OPTIONS)
    assert not (tmp_path / "a").exists()


def test_gaps_in_a_column_of_classes_are_counted_and_are_no_class(tmp_path, textvae):
    spellings = ["1.0", "0.0", "", "NaN", "NA", "1"]
    rows = [{"text": f"{text} {number}", "label": spellings[number % 6]} for number, text in enumerate(texts(120))]
    data, model = write_jsonl(tmp_path / "a.jsonl", rows), tmp_path / "m"
    printed = textvae("train", data, "--out", model, "--label-column", "label", "--steps", 2, "--hidden-size", 32)
    assert "60 texts have no label" in printed.err and hf_textvae.load(model).attributes == {"label": ["0", "1"]}
    textvae("edit", model, "the soup", "--to", "1.0")


def test_a_continued_model_holds_out_only_texts_that_it_has_not_seen(tmp_path):
    old, new = texts(400), texts(200, seed=1)
    first = hf_textvae.train(old, tmp_path / "a", steps=2, **TINY)
    second = hf_textvae.train(old + new, tmp_path / "b", steps=2, init=first.out, seed=1, quiet=True)
    known = [hf_textvae.load(run.out).training_hashes() for run in (first, second)]
    assert known[1].are_complete and known[1].contain(old)[known[0].contain(old)].all()
    assert len(set(old + new)) - len(known[1]) == second.figures["texts"] > 10
    seen = [text for text, is_seen in zip(old, known[0].contain(old), strict=True) if is_seen]
    figures = hf_textvae.train(seen, tmp_path / "c", steps=2, init=first.out, quiet=True).figures
    assert figures["trained_on"] == figures["texts"] and "were trained on" in (tmp_path / "c" / "README.md").read_text()
