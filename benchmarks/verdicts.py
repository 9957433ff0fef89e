"""Trains one model to deserve each verdict, and prints what it gets. Usage: verdicts.py DATA|built-in [CASE...]"""

import sys
import tempfile

import hf_textvae
from hf_textvae.data import synthetic
from hf_textvae.data.table import read_table
from hf_textvae_options import ReadOptions

SMALL = {"encoder": "scratch", "hidden_size": 64, "batch_tokens": 1000, "quiet": True}
CASES = {  # training texts, and options
    "healthy": (30_000, {"steps": 900}),
    "collapsed": (30_000, {"steps": 500, "kl_weight": 1.0}),
    "undertrained": (30_000, {"steps": 30}),
    "overfitted": (100, {"steps": 300, "batch_tokens": 300, "dropout": 0, "word_dropout": 0, "keep": "last"}),
}


def main(data, *cases):
    if data == "built-in":
        train, test = ([review.text for review in synthetic.generate(30_000, seed)] for seed in (0, 1))
    else:
        train, test = (list(read_table(data, ReadOptions(), split).values("text")) for split in ("train", "test"))
    for case in cases or CASES:
        count, options = CASES[case]
        with tempfile.TemporaryDirectory() as folder:
            hf_textvae.train(train[:count], folder, **SMALL | options)
            figures = hf_textvae.evaluate(folder, test[:300], samples=4)
        print(f"{case}: {figures['verdict']}", *figures["evidence"], sep="\n    ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
