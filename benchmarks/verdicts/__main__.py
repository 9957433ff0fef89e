"""Usage: python -m benchmarks.verdicts DATA RUNS [seen|fresh|NAME ...] [--follow]

Trains each case, unless RUNS holds it already, and judges it on unseen rows of the validation split too.
With --follow, the "Try next" of each that is not healthy is run as it is printed.
"""

import argparse
import json
import re
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

import pandas as pd

import hf_textvae
from hf_textvae.data import synthetic
from hf_textvae.data.table import read_table
from hf_textvae.progress import quietly
from hf_textvae_options import ReadOptions, flag

from ..splits import read_split
from .cases import FRESH, SEEN

JUDGED = 200  # rows of the validation split


def write_rows(root, case, split, count, folder):
    """As a user would have them: one file, or a folder of pictures. Returns its path."""
    source = root / case.data
    folder.mkdir(parents=True, exist_ok=True)
    if case.data == "built-in":
        rows = pd.DataFrame(map(asdict, synthetic.generate(30_000, seed=int(split != "train"))))
    elif case.data == "stsb":
        rows = pd.DataFrame({"text": read_split(source, split)[["sentence1", "sentence2"]].to_numpy().ravel()})
    elif case.data == "flickr8k":
        rows = read_split(source / split, "metadata")[:count]
        for name in rows.file_name:
            shutil.copyfile(source / split / name, folder / name)
        rows.to_json(folder / "metadata.jsonl", orient="records", lines=True)
        return folder
    elif any(source.glob("*.jsonl*")):
        rows = read_split(source, split)
    else:
        rows = pd.DataFrame({"text": list(read_table(source, ReadOptions(), split).values("text"))})
    # Some of these files are in the order of their labels.
    rows.sample(frac=1, random_state=0)[:count].to_json(folder / "rows.jsonl", orient="records", lines=True)
    return folder / "rows.jsonl"


def train(arguments, out):
    """The run's own figures and its seconds. Its output is kept beside it, to be read."""
    log = out.with_suffix(".log")
    if not (out / "config.json").exists():
        started = time.monotonic()
        with log.open("w") as file:
            subprocess.run([sys.executable, "-m", "hf_textvae_cli", *arguments], stdout=file, stderr=file, check=True)
        out.with_suffix(".seconds").write_text(f"{time.monotonic() - started:.0f}")
    figures = json.loads((out / "config.json").read_text())["training_summary"]["held_out"]
    return figures, out.with_suffix(".seconds").read_text(), log.read_text().rsplit("Try next: textvae ")[-1]


def evaluate(out, data):
    with quietly():
        figures = hf_textvae.evaluate(out, data, samples=4)
    out.with_suffix(".json").write_text(json.dumps(figures, indent=1))
    return figures


def main_job(figures):
    return figures["jobs"][figures["main_job"]]


def scores(figures):
    job = main_job(figures)
    return f"{job['measure']} {job['score']:.1f}; {job['baseline_score']:.1f}"


def run_case(name, case, root, runs, follow):
    folder = runs / re.sub(r"\W+", "-", name)
    data = write_rows(root, case, "train", case.rows, folder / "train")
    unseen = write_rows(root, case, "validation", JUDGED // (2 if data.is_dir() else 1), folder / "validation")
    flags = [f"{flag(option)}={value}" for option, value in case.options.items()]
    own, seconds, advised = train(["train", str(data), "--out", str(folder / "model"), *flags], folder / "model")
    figures = evaluate(folder / "model", unseen)
    grade, verdicts = main_job(figures)["grade"], (own["verdict"], figures["verdict"])
    is_right = grade in case.grades and ("healthy" if case.grades == ("poor",) else "weak") not in verdicts
    cells = [name, seconds, " or ".join(filter(None, case.grades)), grade, scores(figures), *verdicts, is_right]
    if follow and own["verdict"] != "healthy":
        cells.append(own["cause"])
        if "MORE_DATA" not in advised:
            train(shlex.split(advised), folder / "model-2")
            cells.append(scores(evaluate(folder / "model-2", unseen)))
    print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("names", nargs="*", default=["seen", "fresh"])
    parser.add_argument("--follow", action="store_true")
    args = parser.parse_args()
    print("| Model | Seconds | Deserves | Gets | Score; baseline's | Verdict of the run | of `evaluate` | Right |")
    for asked in args.names:
        for name in {"seen": SEEN, "fresh": FRESH}.get(asked, [asked]):
            run_case(name, (SEEN | FRESH)[name], args.data, args.runs, args.follow)
