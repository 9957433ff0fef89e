"""Edits, by judges that the product never uses. Rows have `text` and `label`, and may have human `references`.

Two labels, 0 and 1, are taken for sentiments and judged by DistilBERT. More are judged by a TF-IDF SVM fitted on
the training split. Leaves 50 edits in MODEL/run/edits.tsv, to be read.
"""

import argparse
import re
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from transformers import logging, pipeline

from hf_textvae import InputError, TextVAE
from hf_textvae.evaluation.text_metrics import bleu
from hf_textvae.inference.devices import CPU
from hf_textvae.inference.editing.kit import EditingKit
from hf_textvae.inference.editing.search import edit
from hf_textvae.modeling.kernels import packed_linears
from hf_textvae.progress import quietly
from hf_textvae.publishing.model_card import CardToExtend

from .fluency import gpt2_loss
from .splits import read_split

SENTIMENT_JUDGE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
PROTOCOL = (
    f"each text edited to the other label, and a declined one counted as it is; judged by {SENTIMENT_JUDGE}; "
    "sacreBLEU against all the rewrites of a text"
)


def sentiment_judge():
    classify = pipeline("text-classification", SENTIMENT_JUDGE, device="cpu", batch_size=32)

    def judge(texts):
        with packed_linears(len(texts), CPU):
            return np.array([found["label"] == "POSITIVE" for found in classify(texts)], int)

    return judge


def word_judge(train):
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    return make_pipeline(vectorizer, LinearSVC(random_state=0)).fit(train.text, train.label).predict


def spaced_as_yelp(line):
    """One published system joined its punctuation and clitics to their words. For the others this changes nothing."""
    line = re.sub(r"(?<=\w)(n't|'(?:s|re|ve|ll|d|m))\b", r" \1", line)
    return " ".join(re.sub(r"(?<=\w)([.,!?;:]+)(?=\s|$)", r" \1", line).split())


def main(model, folder, split, count, published, card_name):
    card = None if card_name is None else CardToExtend(model, card_name)
    vae, rows = TextVAE.from_pretrained(model), read_split(folder, split)
    rows = rows if count is None else rows.sample(count, random_state=0)
    labels, own = np.unique(rows.label, return_inverse=True)
    wanted = labels[(own + np.random.default_rng(0).integers(1, len(labels), len(rows))) % len(labels)]
    judge = sentiment_judge() if len(labels) == 2 else word_judge(read_split(folder, "train"))

    started, kit = time.process_time(), EditingKit.of(vae.model, None)
    with quietly():  # `vae.edit` is this, with one value for all
        edits = edit(vae.model, vae.processor, kit, list(rows.text), np.array(list(map(kit.attribute.index, wanted))))
    print(f"{len(rows):,} texts in {time.process_time() - started:.0f} CPU-seconds", end="; ")
    print(f"{np.mean([not result.changed for result in edits]):.1%} unchanged")
    shown = pd.DataFrame({"to": wanted, "edit": [f"{result.changes}  {result.reason}".strip() for result in edits]})
    shown.sample(50, random_state=0).to_csv(Path(model, "run", "edits.tsv"), sep="\t", index=False)

    systems = {"Copying": list(rows.text), "`edit`": [result.text for result in edits]}
    for path in sorted(published.glob("*.txt")) if published else ():
        lines = path.read_text("utf-8").splitlines()
        systems[path.stem] = [spaced_as_yelp(lines[row]) for row in rows.index]
    references = list(rows.references) if "references" in rows else [[text] for text in rows.text]
    print(f"| | Has the label | BLEU against the {'rewrites' if 'references' in rows else 'source'} | Loss |")
    scores = {name: (np.mean(judge(texts) == wanted), bleu(texts, references)) for name, texts in systems.items()}
    for name, (flipped, score) in scores.items():
        print(f"| {name} | {flipped:.1%} | {score:.1f} | {gpt2_loss(systems[name]):.2f} |", flush=True)
    if card:
        figures = {"task": "vae", "texts": len(rows), "too_long": 0, "protocol": PROTOCOL}
        for prefix, name in (("copy_", "Copying"), ("", "`edit`")):
            figures[f"{prefix}flipped"], figures[f"{prefix}rewrite_bleu"] = scores[name]
        card.add(figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("folder")
    parser.add_argument("split", nargs="?", default="test")
    parser.add_argument("--count", type=int, help="of texts, drawn at random; by default all")
    parser.add_argument("--published", type=Path, help="a folder with other systems' edits of the split, one a line")
    parser.add_argument("--add-to-card", dest="card_name", metavar="NAME")
    logging.disable_progress_bar()
    try:
        main(**vars(parser.parse_args()))
    except InputError as error:
        parser.error(str(error))
