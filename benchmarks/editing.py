"""Sentiment editing on Yelp, by a judge that plays no part in the edit. Usage: editing.py MODEL YELP_FOLDER [SPLIT]

Rows have `text` and `label`, and on the test split `references`, the human rewrites.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from hf_textvae import TextVAE
from hf_textvae.evaluation.text_metrics import bleu


def read_split(folder, split):
    return pd.read_json(next(Path(folder).glob(f"{split}.jsonl*")), lines=True)


def classifier(texts, labels):
    return make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression(C=10, max_iter=1000)).fit(
        texts, labels
    )


def main(model, folder, split="test"):
    vae, train, rows = TextVAE.from_pretrained(model), read_split(folder, "train"), read_split(folder, split)
    judge = classifier(train.text, train.label)
    edited = rows.text.to_numpy(object).copy()
    for label in (0, 1):
        own = (rows.label == label).to_numpy()
        edited[own] = vae.edit(rows.text[own], to=1 - label)
    for name, texts in (("copied", list(rows.text)), ("edited", list(edited))):
        line = f"{name}: {np.mean(judge.predict(texts) != rows.label):.1%} flipped"
        line += f", BLEU {bleu(texts, [[text] for text in rows.text]):.1f} against the input"
        print(
            line
            + (f" and {bleu(texts, list(rows.references)):.1f} against the rewrites" if "references" in rows else "")
        )
    for row in range(0, len(rows), len(rows) // 8):
        print(f"  {rows.text[row]}  ->  {edited[row]}")


if __name__ == "__main__":
    main(*sys.argv[1:])
