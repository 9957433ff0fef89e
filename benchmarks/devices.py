"""Usage: python -m benchmarks.devices DEVICE

The speed of each job on a device, beside this machine's CPU. The data is the built-in grammar's, so nothing is needed.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
import transformers

import hf_textvae
from hf_textvae.data import synthetic
from hf_textvae.inference.devices import choose_device, describe_device
from hf_textvae.progress import quietly

from .speed.timing import race, same_share, shown

SHAPE = {"steps": 300, "hidden_size": 192, "decoder_layers": 3, "batch_tokens": 3000, "quiet": True}


def train(data, folder, device, task):
    """Seconds, with preparation and the closing evaluation, and the held-out NLL."""
    started = time.perf_counter()
    result = hf_textvae.train(
        data, folder, device=device, task=task, encoder=None if task == "lm" else "scratch", **SHAPE
    )
    return time.perf_counter() - started, result.figures["nll"]


def print_row(work, seconds, agreement):
    print(f"| {work} | {shown(seconds[0])} | {shown(seconds[1])} | {seconds[1] / seconds[0]:.1f}x | {agreement} |")


def main(name, root):
    devices = [choose_device(name), torch.device("cpu")]
    texts, fresh = (
        [review.text for review in synthetic.generate(count, seed)] for count, seed in ((20_000, 0), (2000, 1))
    )
    data = {"vae": texts, "caption": [(" ".join(text.split()[::-1]), text) for text in texts]}
    print(f"torch {torch.__version__}, transformers {transformers.__version__}\n")
    print(f"| Work | {' | '.join(map(describe_device, devices))} | Ratio | Agreement |\n{'| --- ' * 5}|")
    for task, rows in data.items():
        seconds, losses = zip(
            *(train(rows, root / f"{task}{n}", on, task) for n, on in enumerate(devices)), strict=True
        )
        print_row(f"Train {SHAPE['steps']} steps, {task}", seconds, "NLL {:.2f} and {:.2f}".format(*losses))

    sources = [" ".join(text.split()[::-1]) for text in fresh]
    jobs = {
        "Embed 2,000 texts": ("vae", lambda vae: vae.embed(fresh).argmax(1).tolist()),
        "Reconstruct 2,000 texts": ("vae", lambda vae: vae.reconstruct(fresh)),
        "Sample 2,000 texts": ("vae", lambda vae: vae.sample(2000, seed=0)),
        "Translate 500 texts, 5 beams": ("caption", lambda model: model.caption(sources[:500])),
        "Translate one text, 5 beams": ("caption", lambda model: model.caption(sources[0])),
    }
    for work, (task, job) in jobs.items():
        seconds, results = race(*(partial(job, hf_textvae.load(root / f"{task}0", device)) for device in devices))
        print_row(work, seconds, same_share(*results))


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as folder, quietly():
        main(sys.argv[1], Path(folder))
