"""Usage: python -m benchmarks.million

Time and peak memory of `similar` and `cluster` on 1,000,000 different texts. The encoder is MiniLM without its blocks:
its vectors take as much memory, and it reads in a minute what the whole one reads in half an hour.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from .scaling import measure, write_corpus

SAVE_ENCODER = """
import sys
from transformers import AutoModel, AutoTokenizer
name = "sentence-transformers/all-MiniLM-L6-v2"
AutoModel.from_pretrained(name, num_hidden_layers=0).save_pretrained(sys.argv[1])
AutoTokenizer.from_pretrained(name).save_pretrained(sys.argv[1])
"""

with tempfile.TemporaryDirectory() as name:
    encoder, model, few, data = (Path(name, part) for part in ("encoder", "model", "few.txt", "texts.txt"))
    subprocess.run([sys.executable, "-c", SAVE_ENCODER, encoder], check=True, capture_output=True)
    write_corpus(few, 5000)
    write_corpus(data, 1_000_000)
    measure("train", few, "--out", model, "--encoder", encoder, "--steps=1")
    print("cluster:", measure("cluster", model, data, "--out", Path(name, "clusters.csv")), flush=True)
    print("similar:", measure("similar", model, data, "the soup was cold"), flush=True)
