"""Time and peak memory of preparation (a run of one step) and of `embed`, from 100,000 lines to a million."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def write_corpus(path, count):
    """In a child, since a child's peak memory starts from that of its parent."""
    code = (
        "import sys; from hf_textvae.data import synthetic\n"
        "for number, review in enumerate(synthetic.generate(int(sys.argv[1]))): print(review.text, number)"
    )
    with path.open("w") as file:
        subprocess.run([sys.executable, "-c", code, str(count)], stdout=file, check=True)


def measure(*arguments):
    started = time.monotonic()
    child = subprocess.Popen([sys.executable, "-m", "hf_textvae_cli", *arguments, "--quiet"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return (
        f"{time.monotonic() - started:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} CPU s, "
        f"{usage.ru_maxrss / 1024:.0f} MB"
    )


def main(folder):
    for count in (100_000, 1_000_000):
        write_corpus(data := folder / f"{count}.txt", count)
        print(
            f"{count:,} lines: train",
            measure("train", data, "--out", folder / str(count), "--steps=1", "--encoder=scratch", "--vocab-size=2000"),
            flush=True,
        )
        print(
            f"{count:,} lines: embed",
            measure("embed", folder / "100000", data, "--out", folder / f"{count}.npy"),
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
