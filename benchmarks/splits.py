"""Reading a split of a data set that is a folder of JSONL files."""

from pathlib import Path

import pandas as pd


def read_split(folder, split):
    return pd.read_json(next(Path(folder).glob(f"{split}.jsonl*")), lines=True)
