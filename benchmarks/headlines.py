"""ROUGE-L of a lead's first k words as its headline, k chosen on validation. Usage: headlines.py REUTERS_FOLDER"""

import sys
from pathlib import Path

import pandas as pd

from hf_textvae.evaluation.text_metrics import RougeL


def rouge_of_first_words(folder, split, count):
    rows = pd.read_json(Path(folder, f"{split}.jsonl"), lines=True)
    firsts = [" ".join(document.split()[:count]) for document in rows.document]
    return RougeL().compute(predictions=firsts, references=[[summary] for summary in rows.summary])["rouge_l"]


def main(folder):
    best = max(range(4, 21), key=lambda count: rouge_of_first_words(folder, "validation", count))
    print(f"The first {best} words: ROUGE-L {rouge_of_first_words(folder, 'test', best):.1f} on the test split")


if __name__ == "__main__":
    main(*sys.argv[1:])
