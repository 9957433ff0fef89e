"""Usage: python -m benchmarks.million MODEL

Time and peak memory of `similar` and `cluster` on 1,000,000 different texts.
"""

import sys
import tempfile
from pathlib import Path

from .scaling import measure, write_corpus

with tempfile.TemporaryDirectory() as name:
    write_corpus(data := Path(name, "texts.txt"), 1_000_000)
    print("cluster:", measure("cluster", sys.argv[1], data, "--out", Path(name, "clusters.csv")), flush=True)
    print("similar:", measure("similar", sys.argv[1], data, "the soup was cold"), flush=True)
