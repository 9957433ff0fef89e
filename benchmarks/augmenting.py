"""A classifier on 200 labelled Yelp sentences, with and without `augment`. Usage: augmenting.py MODEL YELP_FOLDER"""

import sys

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from splits import read_split

from hf_textvae import TextVAE


def classifier(texts, labels):
    regression = LogisticRegression(alpha=0.1, max_iter=1000)
    return make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), regression).fit(texts, labels)


def main(model, folder):
    vae, train, test = TextVAE.from_pretrained(model), read_split(folder, "train"), read_split(folder, "test")
    accuracies = {"without": [], "with": []}
    for seed in range(5):
        few = train.groupby("label").sample(100, random_state=seed)
        pairs = list(zip(few.text, few.label, strict=True))
        found = zip(vae.augment(few.text, seed=seed), few.label, strict=True)
        more = [(neighbour.text, label) for neighbours, label in found for neighbour in neighbours]
        for name, rows in (("without", pairs), ("with", pairs + more)):
            accuracies[name].append(100 * classifier(*zip(*rows, strict=True)).score(test.text, test.label))
    for name, values in accuracies.items():
        print(f"{name}: {np.mean(values):.1f} ± {np.std(values, ddof=1):.1f}, by seed {np.round(values, 1).tolist()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
