"""Sentiment editing on Yelp, by a judge that plays no part in the edit.

Rows have `text` and `label`, and on the test split `references`, the human rewrites.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from hf_textvae import InputError, TextVAE
from hf_textvae.evaluation.text_metrics import bleu
from hf_textvae.publishing.figures import figure_rows
from hf_textvae.publishing.model_card import CardToExtend

PROTOCOL = (
    "each text edited to the other label; judged by a TF-IDF logistic regression fitted on the training split, "
    "where papers use neural judges; sacreBLEU against all the rewrites of a text"
)


def read_split(folder, split):
    return pd.read_json(next(Path(folder).glob(f"{split}.jsonl*")), lines=True)


def classifier(texts, labels):
    return make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression(C=10, max_iter=1000)).fit(
        texts, labels
    )


def main(model, folder, split, card_name):
    card = None if card_name is None else CardToExtend(model, card_name)
    vae, train, rows = TextVAE.from_pretrained(model), read_split(folder, "train"), read_split(folder, split)
    judge = classifier(train.text, train.label)
    edited = rows.text.to_numpy(object).copy()
    for label in (0, 1):
        own = (rows.label == label).to_numpy()
        edited[own] = vae.edit(rows.text[own], to=1 - label)
    figures = {"task": "vae", "texts": len(rows), "too_long": 0, "protocol": PROTOCOL}
    for prefix, texts in (("copy_", list(rows.text)), ("", list(edited))):
        figures[f"{prefix}flipped"] = np.mean(judge.predict(texts) != rows.label)
        if "references" in rows:
            figures[f"{prefix}rewrite_bleu"] = bleu(texts, list(rows.references))
    for label, value in figure_rows(figures):
        print(f"{label}: {value}")
    print(f"BLEU against the input: {bleu(list(edited), [[text] for text in rows.text]):.1f}")
    for row in range(0, len(rows), len(rows) // 8):
        print(f"  {rows.text[row]}  ->  {edited[row]}")
    if card:
        card.add(figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("folder")
    parser.add_argument("split", nargs="?", default="test")
    parser.add_argument("--add-to-card", dest="card_name", metavar="NAME")
    try:
        main(**vars(parser.parse_args()))
    except InputError as error:
        parser.error(str(error))
