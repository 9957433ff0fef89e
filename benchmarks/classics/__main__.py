"""`python -m benchmarks.classics PART DATA RUNS [--minutes M] [--picture FILE.png]`

DATA is a folder of splits. Each model trains on one thread into RUNS, unless it is there already.
"""

import argparse
from pathlib import Path

import torch

from . import collapse, languages, translation
from .runs import Runs

PARTS = {"languages": languages, "collapse": collapse, "translation": translation}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", choices=PARTS)
parser.add_argument("data", type=Path)
parser.add_argument("runs", type=Path)
parser.add_argument("--minutes", type=float, help="for each model")
parser.add_argument("--picture", type=Path)
args = parser.parse_args()
torch.set_num_threads(1)
part = PARTS[args.part]
figure = part.compare(Runs(args.data, args.runs / args.part, args.minutes or part.MINUTES))
if args.picture:
    figure.savefig(args.picture, dpi=110, bbox_inches="tight")
