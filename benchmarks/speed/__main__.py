"""Usage: python -m benchmarks.speed DATA RUNS [PART ...]"""

import os
import platform
import sys
from pathlib import Path

os.environ.setdefault("GOMP_SPINCOUNT", "1000")  # as the command line does, and for the peers too

import torch
import transformers

from hf_textvae.progress import quietly

from . import decoding, exported, interfaces, training
from .material import Material
from .timing import peak_flops

PARTS = {
    "generate": decoding.against_the_stock_loop,
    "translation": decoding.against_other_translators,
    "exported": exported.against_ctranslate2,
    "start-up": exported.one_text_commands,
    "writing": interfaces.writing,
    "embedding": interfaces.embedding,
    "training": training.against_trainer,
    "commands": interfaces.commands,
}


def main(data, runs, *parts):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    peak = peak_flops()
    print(
        f"{torch.get_num_threads()} threads ({platform.machine()}, {torch.backends.cpu.get_cpu_capability()}), "
        f"peak {peak / 1e9:.0f} GFLOP/s; torch {torch.__version__}, transformers {transformers.__version__}."
    )
    with quietly():
        for part in parts or PARTS:
            PARTS[part](Material(Path(data), Path(runs)), peak)


if __name__ == "__main__":
    main(*sys.argv[1:])
