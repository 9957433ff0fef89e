import json
import os
import signal
from pathlib import Path

import pytest
import torch
from accelerate import tracking
from safetensors.torch import load_file

import hf_textvae
from hf_textvae import InputError
from hf_textvae.modeling.folders import WRITTEN
from hf_textvae.training import trainer
from hf_textvae.training.checkpoint import Checkpoint
from hf_textvae.training.dataset import read_dataset
from hf_textvae.training.run_folder import RunFolder
from hf_textvae.training.tasks.vae import VAETask
from hf_textvae.training.train import Stopped
from hf_textvae.training.trainer import Trainer
from hf_textvae_options import TrainingArguments
from tests.helpers import TINY, texts, write_lines

DATA = texts(120)  # an epoch is 6 steps
NOISY = {"steps": 14, "dropout": 0.1, "word_dropout": 0.1, "input_noise": 0.1, "negatives": 50, **TINY}
NOISY["spelling_learning_rate"] = 0.01


def weights(folder):
    return load_file(folder / "model.safetensors")


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "pending" not in path.parts}


def history(folder):
    return [json.loads(line) for line in (folder / "run" / "history.jsonl").read_text().splitlines()]


@pytest.fixture
def after_step(monkeypatch):
    """Arrange for something to happen just after the steps that `when` picks."""

    def arrange(when, action):
        step = Trainer.training_step

        def wrapped(self):
            step(self)
            if self.state.step == when:
                action()

        monkeypatch.setattr(Trainer, "training_step", wrapped)

    return arrange


@pytest.fixture
def interrupted(tmp_path, after_step):
    after_step(3, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(Stopped):
        hf_textvae.train(DATA, tmp_path, **NOISY)
    return tmp_path


@pytest.mark.parametrize(
    ("stop", "number"), [(3, signal.SIGINT), (6, signal.SIGTERM), (11, signal.SIGINT), (14, signal.SIGTERM)]
)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, after_step, stop, number):
    hf_textvae.train(DATA, tmp_path / "whole", **NOISY)
    after_step(stop, lambda: signal.raise_signal(number))
    with pytest.raises(Stopped, match=f"step {stop} and saved"):
        hf_textvae.train(DATA, tmp_path / "broken", **NOISY)
    torch.manual_seed(99)
    hf_textvae.train(DATA, tmp_path / "broken", resume=True, **NOISY)
    torch.testing.assert_close(weights(tmp_path / "broken"), weights(tmp_path / "whole"), rtol=0, atol=0)
    assert not (tmp_path / "broken" / "run" / "pending").exists()


def test_resume_refuses_changes_by_name(interrupted):
    with pytest.raises(InputError, match="the data is different"):
        hf_textvae.train(DATA[1:], interrupted, resume=True, **NOISY)
    with pytest.raises(InputError, match="`dropout` was 0.1 and is now 0.2"):
        hf_textvae.train(DATA, interrupted, resume=True, **NOISY | {"dropout": 0.2})
    with pytest.raises(InputError, match="`resume=True` to continue it, `overwrite=True` to"):
        hf_textvae.train(DATA, interrupted, **NOISY)
    with pytest.raises(InputError, match="has not finished"):
        hf_textvae.load(interrupted)


def test_a_full_disk_leaves_the_last_checkpoint_whole(interrupted, monkeypatch):
    def fill_up(tensors, path, metadata):
        Path(path).write_bytes(b"half")
        raise OSError(28, "No space left on device")

    before = RunFolder(interrupted).checkpoint.read_bytes()
    monkeypatch.setattr("hf_textvae.training.checkpoint.save_file", fill_up)
    with pytest.raises(InputError, match="No space left.*`resume=True`"):
        hf_textvae.train(DATA, interrupted, resume=True, **NOISY)
    assert RunFolder(interrupted).checkpoint.read_bytes() == before


@pytest.mark.parametrize("moves", [1, 4])
def test_a_crash_while_files_move_into_place_can_be_resumed(tmp_path, monkeypatch, moves):
    replace, made = os.replace, []

    def crash(source, target):
        if Path(source).parent == tmp_path / WRITTEN:
            made.append(target)
            if len(made) == moves:
                raise SystemExit
        replace(source, target)

    monkeypatch.setattr(os, "replace", crash)
    with pytest.raises(SystemExit):
        hf_textvae.train(DATA, tmp_path, **NOISY)
    hf_textvae.train(DATA, tmp_path, resume=True, **NOISY)
    assert hf_textvae.load(tmp_path).model.config.training_summary["steps"] == 14


def test_overwrite_replaces_only_the_run_and_only_at_the_end(tmp_path, after_step):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / ".gitignore").write_text("secret")
    hf_textvae.train(DATA, tmp_path, steps=2, **TINY)
    (tmp_path / "run" / "more.txt").write_text("mine too")
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match="holds a run already.*`overwrite=True`"):
        hf_textvae.train(DATA, tmp_path, steps=2, **TINY)
    with pytest.raises(InputError, match="at least 20"):
        hf_textvae.train(["one text"] * 50, tmp_path, overwrite=True)
    after_step(3, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(Stopped):
        hf_textvae.train(DATA, tmp_path, task="lm", steps=4, overwrite=True, **TINY)
    assert snapshot(tmp_path) == before
    hf_textvae.train(DATA, tmp_path, task="lm", steps=4, resume=True, overwrite=True, **TINY)
    assert hf_textvae.load(tmp_path).task == "lm" and "# Language model" in (tmp_path / "README.md").read_text()
    kept = [(tmp_path / name).read_text() for name in ("notes.txt", "run/more.txt", ".gitignore")]
    assert kept == ["mine", "mine too", "secret\nrun/\n"]


def test_files_that_no_run_wrote_are_never_replaced(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(InputError, match="README.md, which no run wrote"):
        hf_textvae.train(DATA, tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["README.md"]


def test_two_runs_cannot_share_a_folder(tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(InputError, match="Another run"):
        hf_textvae.train(DATA, tmp_path, steps=1, overwrite=True)


@pytest.mark.parametrize("bad", [range(2, 4), range(4, 99)])
def test_non_finite_steps_are_skipped_and_a_streak_stops_the_run(tmp_path, monkeypatch, bad):
    accumulate, calls = trainer.compute_gradients, []

    def poisoned(accelerator, model, *rest):
        calls.append(totals := accumulate(accelerator, model, *rest))
        if len(calls) in bad:
            model.no_code.grad[0] = torch.nan
        return totals

    monkeypatch.setattr(trainer, "compute_gradients", poisoned)
    options = {"steps": 20, "checkpoint_seconds": 0, **TINY}
    if len(bad) > 10:
        with pytest.raises(InputError, match="10 steps in a row.*last good checkpoint is .*checkpoint.safetensors"):
            hf_textvae.train(DATA, tmp_path, **options)
        saved = Checkpoint.load(RunFolder(tmp_path).checkpoint)
        tensors = saved.tensors
        assert saved.state["step"] == 3
    else:
        tensors = weights(hf_textvae.train(DATA, tmp_path, **options).out)
    assert all(tensor.isfinite().all() for tensor in tensors.values())


def test_the_best_check_at_the_asked_rate_is_kept(tmp_path, monkeypatch):
    # reconstruction and KL: the second check is the best at the rate; the third is lower only by being off it
    checks = iter([(30.0, 10.0), (20.0, 10.2), (1.0, 30.0), (25.0, 9.9)])
    seen = []
    monkeypatch.setattr(
        VAETask, "held_out_losses", lambda task: seen.append(task.model.no_code.detach().clone()) or next(checks)
    )
    hf_textvae.train(DATA, tmp_path, steps=40, rate=10, **TINY)
    assert torch.equal(weights(tmp_path)["no_code"], seen[1])


def test_held_out_kl_ends_at_the_asked_rate(vae_folder):
    assert history(vae_folder)[-1]["kl"] == pytest.approx(12, rel=0.05)


def test_annealing_sets_the_weight(tmp_path):
    hf_textvae.train(DATA, tmp_path, steps=40, kl_schedule="linear", kl_weight=0.5, **TINY)
    assert [entry["kl_weight"] for entry in history(tmp_path)] == pytest.approx([0.225, 0.475, 0.5, 0.5])


def test_a_timed_run_ends_by_the_clock(tmp_path, monkeypatch, after_step):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    step = Trainer.training_step
    monkeypatch.setattr(Trainer, "training_step", lambda self: (step(self), now.append(now.pop() + 2)))
    after_step(10, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(Stopped):
        hf_textvae.train(DATA, tmp_path, minutes=1, **TINY)
    now[0] += 1000  # time between the two commands does not count
    hf_textvae.train(DATA, tmp_path, minutes=1, resume=True, **TINY)
    assert history(tmp_path)[-1]["step"] == 28  # 60 seconds, less 4.2 for closing


def test_no_spelling_of_a_held_out_text_is_trained_on():
    corpus = read_dataset(DATA * 3 + [text.upper() + "!" for text in DATA], None, TrainingArguments())
    train, held_out = (
        [text.lower().strip("!") for text in part.values("text")] for part in (corpus.train, corpus.held_out)
    )
    assert held_out and not set(train) & set(held_out)
    assert len(train) + len(held_out) == 2 * len(set(DATA))


def test_the_test_split_is_never_read_and_long_texts_are_announced(tmp_path, capsys):
    write_lines(tmp_path / "train.txt", [*DATA, "long " * 100])
    write_lines(tmp_path / "validation.txt", texts(30, seed=1))
    (tmp_path / "test.txt").write_bytes(b"\xff unreadable")
    result = hf_textvae.train(tmp_path, tmp_path / "out", steps=1, max_length=40, **TINY | {"quiet": False})
    assert result.figures["texts"] == 30
    assert "(first at line 121) are over 40 tokens and are left out, not cut" in capsys.readouterr().err


def test_training_leaves_the_callers_random_state_alone(tmp_path):
    before = torch.get_rng_state()
    hf_textvae.train(DATA, tmp_path, steps=2, **TINY)
    assert torch.equal(torch.get_rng_state(), before)


def test_init_continues_a_trained_model(vae_folder, tmp_path):
    fresh = hf_textvae.train(DATA, tmp_path / "fresh", steps=3, **TINY).figures
    continued = hf_textvae.train(DATA, tmp_path / "continued", steps=3, init=vae_folder, quiet=True).figures
    assert continued["elbo_nll"] < fresh["elbo_nll"] / 2
    assert not torch.equal(weights(tmp_path / "continued")["no_code"], weights(vae_folder)["no_code"])
    card = (tmp_path / "continued" / "README.md").read_text()
    assert "--init=MODEL" in card and str(vae_folder) not in card
    with pytest.raises(InputError, match="`hidden_size` is fixed by"):
        hf_textvae.train(DATA, tmp_path / "other", init=vae_folder, hidden_size=32)


def test_trackers_get_numbers_and_no_text(tmp_path, monkeypatch):
    logged = []

    class Recorder(tracking.GeneralTracker):
        name, requires_logging_directory, tracker = "wandb", False, None

        def __init__(self, project):
            super().__init__()

        def store_init_configuration(self, values):
            logged.append(values)

        def log(self, values, step):
            logged.append(values)

    with pytest.raises(InputError, match="'nothing' is unknown or not installed"):
        hf_textvae.train(DATA, tmp_path, tracker="nothing")
    monkeypatch.setattr(tracking, "_available_trackers", [tracking.LoggerType.WANDB])
    monkeypatch.setitem(tracking.LOGGER_TYPE_TO_CLASS, "wandb", Recorder)
    hf_textvae.train(DATA, tmp_path, steps=20, tracker="wandb", **TINY)
    assert logged[0]["hidden_size"] == 32 and "kl" in logged[1] and "final/elbo_nll" in logged[-1]
    assert all(isinstance(value, float) for values in logged[1:] for value in values.values())
