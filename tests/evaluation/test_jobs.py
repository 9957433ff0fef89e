"""The table of jobs, the verdict that rests on it, and the advice that follows."""

import json
import shlex
import shutil
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch

import hf_textvae
from hf_textvae import InputError
from hf_textvae.evaluation import captions
from hf_textvae.evaluation.advice import advise
from hf_textvae.evaluation.dataset import EvalDataset
from hf_textvae.evaluation.evaluator import Evaluator
from hf_textvae.evaluation.jobs import search as search_job
from hf_textvae.inference.decoding import Candidate
from hf_textvae.inference.editing import search
from hf_textvae.inference.editing.kit import EditingKit
from hf_textvae.modeling.summary import TrainingSummary
from tests.helpers import TINY, pairs, reviews, texts, write_jsonl, write_lines

FRESH = reviews(200, seed=7)


def grades(figures):
    return {name: job["grade"] for name, job in figures["jobs"].items()}


@pytest.fixture(scope="module")
def weak(tmp_path_factory):
    """It has learnt the language and uses its latent, which cannot hold five sentences."""
    folder, sentences = tmp_path_factory.mktemp("weak"), texts(4500)
    data = write_lines(folder / "long.txt", [" ".join(sentences[start : start + 5]) for start in range(0, 4500, 5)])
    return data, hf_textvae.train(data, folder / "m", steps=300, latent_size=8, rate=20, **TINY | {"batch_tokens": 600})


def test_a_vae_is_graded_at_each_job_beside_a_baseline(meaning_vae):
    figures = meaning_vae.evaluate(FRESH, label_column="topic", baseline_data=reviews(8000))
    jobs = json.loads(json.dumps(figures, allow_nan=False))["jobs"]
    assert list(jobs) == ["reconstruct", "edit", "sample", "search", "outliers", "augment"]
    assert all(job["baseline"] and job["baseline_score"] is not None and job["score"] > 0 for job in jobs.values())
    assert jobs["reconstruct"]["score"] == pytest.approx(figures["reconstruction_bleu"])
    assert figures["verdict"] == "healthy" and jobs["reconstruct"]["grade"] != "poor"


def test_search_is_not_praised_without_labels(meaning_vae, monkeypatch):
    monkeypatch.setattr(search_job, "_part_of", lambda text, _: text)
    del meaning_vae.model.config.training_summary["held_out"]["jobs"]  # the run had labels
    job = meaning_vae.evaluate([row["text"] for row in FRESH])["jobs"]["search"]
    assert job["grade"] is None and "only labels can tell" in job["summary"]


def test_a_latent_that_finds_nothing_is_poor_at_search_even_without_labels(vae, monkeypatch):
    monkeypatch.setattr(search_job, "embed_written", lambda model, _, queries: torch.ones(len(queries), 16))
    assert grades(vae.evaluate([row["text"] for row in FRESH], samples=1))["search"] == "poor"


def test_a_model_that_is_poor_at_its_main_job_is_weak(weak, textvae, tmp_path):
    (data, result), sentences = weak, texts(500, seed=3)
    assert (result.figures["verdict"], grades(result.figures)["reconstruct"]) == ("weak", "poor")
    assert len(result.examples) == 3 and all(given in data.read_text() for given, _ in result.examples)
    fresh = write_lines(tmp_path / "a.txt", [" ".join(sentences[start : start + 5]) for start in range(0, 500, 5)])
    assert (
        "Verdict: weak" in textvae("evaluate", result.out, fresh, "--samples", 1, "--fail-unless-healthy", status=1).out
    )


def test_the_card_and_the_report_lead_with_the_jobs(weak):
    _, result = weak
    card, report = (result.out / "README.md").read_text(), result.report.read_text()
    assert card.index("| reconstruct (main) | poor |") < card.index("## Use") and result.examples[0].given not in card
    assert report.index("Does not give a text back") < report.index("Typical outputs") < report.index("Latent gain")


def test_a_command_says_that_its_job_is_poor(weak, vae_folder, textvae):
    printed = textvae("reconstruct", weak[1].out, "the soup was good .")
    assert [
        line for line in printed.err.splitlines() if "graded poor at 'reconstruct'" in line
    ] and "poor" not in printed.out
    assert "poor" not in textvae("reconstruct", weak[1].out, "the soup was good .", "--quiet").err
    assert "poor" not in textvae("reconstruct", vae_folder, "the soup was good .").err


def test_so_does_an_exported_model(weak, textvae, tmp_path):
    textvae("export", weak[1].out, "--out", tmp_path / "graphs")
    assert "graded poor at 'reconstruct'" in textvae("reconstruct", tmp_path / "graphs", "the soup was good .").err


def test_the_advice_for_long_texts_helps(weak, textvae, tmp_path):
    data, result = weak
    assert result.figures["cause"] == "texts too long"
    command = result.figures["next_command"].replace("DATA", str(data)).replace("NEW_DIR", str(tmp_path / "m"))
    words = shlex.split(command.replace("--minutes 5", "--steps 400 --hidden-size 64 --batch-tokens 500"))
    printed = textvae(*words[1:])
    assert "Typical outputs:" in printed.out and "nats" not in printed.out and ", expect " in printed.err
    figures = hf_textvae.evaluate(tmp_path / "m", [" ".join(texts(50, seed=9))], samples=1, keep_training_texts=True)
    assert figures["texts"] == 50 and "--split-sentences" in (tmp_path / "m" / "README.md").read_text()
    assert figures["jobs"]["reconstruct"]["score"] > 1.5 * result.figures["jobs"]["reconstruct"]["score"]


def test_pairs_are_not_split_into_sentences(tmp_path):
    with pytest.raises(InputError, match="pair cannot be divided"):
        hf_textvae.train(pairs(50), tmp_path, task="caption", split_sentences=True, steps=1)


@pytest.mark.parametrize(("options", "job"), [({"rate": 1}, "likelihood"), ({"main_job": "sample"}, "sample")])
def test_the_main_job_follows_what_was_asked_for(vae, options, job):
    summary = vae.model.config.training_summary
    (summary["settings"] if "rate" in options else summary).update(options)
    figures = vae.evaluate(FRESH, samples=1)
    assert figures["main_job"] == next(iter(figures["jobs"])) == job


def test_editing_cannot_be_the_main_job_without_labels(tmp_path):
    with pytest.raises(InputError, match="needs a `label_column`"):
        hf_textvae.train(texts(50), tmp_path, main_job="edit", steps=1, **TINY)


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda source: source, "hardly better than"),
        (lambda source: "eins zwei drei", "repeat another output"),
        (lambda source: "eins zwei eins zwei eins zwei", "go in loops"),
    ],
    ids=["copying", "sameness", "loops"],
)
def test_a_captioner_is_judged_by_what_it_writes(translator_folder, monkeypatch, write, words):
    rows, options = pairs(80, seed=5), {"baseline_data": pairs(3000), "keep_training_texts": True}
    assert grades(hf_textvae.evaluate(translator_folder, rows, **options)) == {"caption": "good"}
    monkeypatch.setattr(captions.Writer, "write", lambda _, items: [[Candidate(write(one), np.nan)] for one in items])
    figures = hf_textvae.evaluate(translator_folder, rows, **options)
    assert figures["verdict"] == "weak" and words in figures["jobs"]["caption"]["summary"]


def test_pictures_are_set_beside_the_nearest_training_picture(captioner_folder, scenes):
    job = hf_textvae.evaluate(captioner_folder, scenes)["jobs"]["caption"]
    assert job["baseline"] == "the nearest training example's text" and job["grade"] == "good"


def test_what_the_data_cannot_tell_is_taken_from_the_run(vae_folder, tmp_path, capsys):
    shutil.copytree(vae_folder, tmp_path / "m", ignore=shutil.ignore_patterns("run"))
    vae = hf_textvae.load(tmp_path / "m")
    figures = vae.evaluate(FRESH[:4], samples=1)
    assert "training data was not found" in capsys.readouterr().err
    assert figures["verdict"] == "healthy" and figures["jobs"]["reconstruct"]["from_run"]
    del vae.model.config.training_summary["held_out"]["jobs"]  # as an earlier version saved it
    figures = vae.evaluate(FRESH[:4], samples=1)
    assert (figures["verdict"], figures["next_command"]) == ("unknown", "textvae evaluate MODEL MORE_DATA")


def test_a_grade_does_not_rise_for_want_of_baselines(vae_folder, tmp_path):
    shutil.copytree(vae_folder, tmp_path / "m", ignore=shutil.ignore_patterns("run"))
    vae = hf_textvae.load(tmp_path / "m")
    vae.model.config.training_summary["held_out"]["jobs"]["reconstruct"]["grade"] = "poor"
    assert vae.evaluate(FRESH, samples=1)["verdict"] == "weak"
    assert vae.evaluate(FRESH, samples=1, baseline_data=reviews(8000))["verdict"] == "healthy"


def test_past_the_deadline_only_the_main_job_is_tried(vae, monkeypatch):
    start = Evaluator.__init__
    monkeypatch.setattr(Evaluator, "__init__", lambda *own: start(*own[:3], replace(own[3], deadline=0), *own[4:]))
    jobs = vae.evaluate(FRESH, samples=1)["jobs"]
    assert [name for name, job in jobs.items() if job["count"] and not job["from_run"]] == ["reconstruct", "edit"]


def test_edits_stop_at_their_deadline(vae, monkeypatch):
    kit, sources = EditingKit.of(vae.model, None), texts(12, seed=4)
    arguments = (vae.model, vae.processor, kit, sources, np.zeros(12, int))
    ticks = count()
    monkeypatch.setattr(search, "time", type("Clock", (), {"monotonic": lambda: next(ticks)}))
    assert len(search.edit_until(0, *arguments)) == search.FIRST_TEXTS[False]
    assert search.edit_until(1000, *arguments) == search.edit(*arguments)


CAPTIONER = {"task": "caption", "verdict": "weak", "main_job": "caption"}
VAE = {"task": "vae", "verdict": "weak", "main_job": "reconstruct", "kl": 30}
FROM_A_FOLDER = {"decoder": "DECODER", "init": "MODEL", "fixed_by_init": ["decoder"]}
ENGLISH, GERMAN = ["this is the end of it"], ["das ist das Ende"]


@pytest.mark.parametrize(
    ("figures", "run", "language", "cause", "ending"),
    [
        (
            VAE,
            {"epochs": 2, "minutes": 4},
            ENGLISH,
            "too little time",
            "DATA --out NEW_DIR --encoder scratch --minutes 12",
        ),
        (VAE, {"epochs": 30}, ENGLISH, "too few texts", "MORE_DATA --out NEW_DIR --encoder scratch --minutes 5"),
        (VAE | {"kl": 12}, {"settings": {"rate": 12}}, ENGLISH, "settings", "--encoder scratch --minutes 5"),
        (VAE | {"kl": 4}, {"settings": {"rate": 4}}, ENGLISH, "settings", "--encoder scratch --minutes 5"),
        (VAE, {"columns": {"text_column": "a b"}, "redact": True}, ENGLISH, "too little time", "'a b' --redact"),
        (CAPTIONER, FROM_A_FOLDER, ENGLISH, "too little time", "--task caption --init MODEL --minutes 5"),
        (CAPTIONER, {"epochs": 30}, ENGLISH, "too few texts", "--task caption --minutes 5 --init google/flan-t5-small"),
        (CAPTIONER, {"epochs": 30}, GERMAN, "too few texts", "MORE_DATA --out NEW_DIR --task caption --minutes 5"),
        (
            CAPTIONER | {"verdict": "overfitted"},
            {},
            GERMAN,
            "too few texts",
            "MORE_DATA --out NEW_DIR --task caption --minutes 5",
        ),
    ],
)
def test_the_advice_names_the_cause(figures, run, language, cause, ending):
    dataset = EvalDataset(None, language, ["a source"], [None])
    found = advise(figures, TrainingSummary(training_texts=500, default_rate=30, **run), dataset)
    assert found["cause"] == cause and found["next_command"].endswith(ending)
    assert ("More data is needed" in found["advice"]) == ("MORE_DATA" in ending)


@pytest.mark.parametrize(
    ("rows", "flags", "words"),
    [
        ([{"text": text} for text in texts(300)], [], "poor reconstructions and samples, which take"),
        ([{"text": f"{text} " * 9} for text in texts(300)], [], "--split-sentences helps"),
        (pairs(300), ["--task", "caption"], "a poor model, unless"),
    ],
)
def test_check_says_what_to_expect(textvae, tmp_path, rows, flags, words):
    assert words in textvae("check", write_jsonl(tmp_path / "a.jsonl", rows), *flags).out
