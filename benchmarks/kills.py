"""Kills a run twenty times at random moments, resumes it each time, and compares it with an unbroken run."""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from hf_textvae.data import synthetic

KILLS = 20
OPTIONS = [
    "--steps=400",
    "--hidden-size=32",
    "--batch-tokens=200",
    "--dropout=0.1",
    "--checkpoint-seconds=0",
    "--quiet",
]


def main(folder):
    (folder / "texts.txt").write_text("\n".join(review.text for review in synthetic.generate(1000)))

    def start(name, *more):
        command = [
            sys.executable,
            "-m",
            "hf_textvae_cli",
            "train",
            "--encoder=scratch",
            folder / "texts.txt",
            "--out",
            folder / name,
            *OPTIONS,
            *more,
        ]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL)

    assert start("whole").wait() == 0
    checkpoint, chance = folder / "killed" / "run" / "pending" / "checkpoint.safetensors", random.Random(0)

    def last_saved():
        return checkpoint.stat().st_mtime_ns if checkpoint.exists() else None

    for kill in range(KILLS):
        before, run = last_saved(), start("killed", *["--resume"] * (kill > 0))
        while last_saved() == before and run.poll() is None:  # a kill while Python starts up would test nothing
            time.sleep(0.01)
        time.sleep(chance.uniform(0, 0.4))
        assert run.poll() is None, f"the run had ended before kill {kill + 1}"
        run.kill()
        run.wait()
    assert start("killed", "--resume").wait() == 0
    weights = {(folder / name / "model.safetensors").read_bytes() for name in ("whole", "killed")}
    print(f"After {KILLS} kills the weights are {'equal bit for bit' if len(weights) == 1 else 'DIFFERENT'}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
