"""Usage: python -m benchmarks.intents DATA OUT_OF_SCOPE_DATA RUNS [--split validation] [--only JOB...]

Both are folders of JSONL splits with `text` and `label`. Models that RUNS lacks are trained, for five minutes each.
"""

import argparse
from pathlib import Path

from transformers import logging

from hf_textvae.progress import quietly

from . import reading, writing
from .material import Material

JOBS = [
    reading.search,
    reading.clusters,
    reading.outliers,
    reading.speed,
    writing.augment,
    writing.grow,
    writing.latent,
]

parser = argparse.ArgumentParser(description=__doc__)
for name in ("data", "unknown", "runs"):
    parser.add_argument(name, type=Path)
parser.add_argument("--split", default="test")
parser.add_argument("--draws", type=int, default=3, help="of the few labels, for `grow`")
parser.add_argument("--only", nargs="+", choices=[job.__name__ for job in JOBS])
args = parser.parse_args()
logging.disable_progress_bar()
material = Material(args.data, args.unknown, args.runs, args.split, args.draws)
with quietly():
    for job in JOBS:
        if not args.only or job.__name__ in args.only:
            job(material)
