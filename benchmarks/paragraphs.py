"""BLEU of Multi30k's sentences alone and joined in threes. Usage: paragraphs.py MODEL FILE SOURCE_COLUMN TEXT_COLUMN"""

import sys
from itertools import batched

import pandas as pd

import hf_textvae
from hf_textvae.evaluation.text_metrics import bleu


def in_threes(texts):
    return [" ".join(three) for three in batched(texts, 3, strict=False)]


def main(model, file, source_column, text_column):
    translator, rows = hf_textvae.load(model), pd.read_json(file, lines=True)
    sources, references = rows[source_column], [[text] for text in in_threes(rows[text_column])]
    written = {
        "alone, and joined afterwards": in_threes(translator.caption(sources)),
        "as paragraphs": translator.caption(in_threes(sources)),
        "as paragraphs, not split": translator.caption(in_threes(sources), by_sentence=False),
    }
    for way, texts in written.items():
        print(f"BLEU {bleu(texts, references, lowercase=True):.1f} {way}")


if __name__ == "__main__":
    main(*sys.argv[1:])
