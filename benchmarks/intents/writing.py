"""The jobs that need a decoder."""

import time

import numpy as np
import pandas as pd
from sacrebleu import corpus_bleu
from sklearn.linear_model import LogisticRegression

from hf_textvae.inference.latent.spreading import UNLABELLED, NeighbourGraph

from ..fluency import gpt2_loss
from .material import print_row, svm

AUGMENTED = 500
LABELS_AN_INTENT = 5
PER_LABEL = 50
PATHS = 50


def augment(material):
    """Leaves 50 results in RUNS/paraphrases.tsv, to be read."""
    sources, judge = material.test.sample(AUGMENTED, random_state=0), svm(material.train.text, material.train.label)
    started = time.process_time()
    sources["written"] = [[text for text, _ in own] for own in material.vae.augment(sources.text, seed=0)]
    seconds = time.process_time() - started
    pairs = sources.explode("written").dropna()
    pairs.sample(50, random_state=0)[["text", "written"]].to_csv(
        material.runs / "paraphrases.tsv", sep="\t", index=False
    )
    kept, had = judge.score(pairs.written, pairs.label), judge.score(sources.text, sources.label)
    print_row("Paraphrases with their intent", f"{kept:.1%}; the sources {had:.1%}")
    print_row(
        "Paraphrases a text",
        f"{len(pairs) / len(sources):.2f}; {1 - pairs.index.nunique() / len(sources):.0%} have none",
    )
    print_row("Their distilgpt2 loss", f"{gpt2_loss(pairs.written):.2f}; the sources {gpt2_loss(sources.text):.2f}")
    print_row("Texts paraphrased a CPU-second", f"{len(sources) / seconds:.0f}")


def _self_trained(material, few, rest):
    """The real unlabelled texts, with the labels that `grow` would spread. scikit-learn's spreading does far worse."""
    names, classes = np.unique(few.label, return_inverse=True)
    graph = NeighbourGraph(material.meanings[[*few.index, *rest.index]])
    spread = graph.spread(np.pad(classes, (0, len(rest)), constant_values=UNLABELLED))[0][len(few) :]
    return pd.DataFrame({"text": rest.text, "label": names[spread]})[spread != UNLABELLED]


def grow(material):
    """Accuracies of a TF-IDF SVM and of MiniLM with logistic regression, over several draws of the labels."""
    train, test, vectors = material.train, material.test, material.minilm_vectors
    accuracies, seconds, claims = {}, [], []
    for seed in range(material.draws):
        few = train.groupby("label").sample(LABELS_AN_INTENT, random_state=seed)
        rest, started = train.drop(few.index), time.process_time()
        grown = material.vae.grow(few.text, few.label, rest.text, PER_LABEL, seed)
        seconds.append(time.process_time() - started)
        claims.append([gain["after"] - gain["before"] for gain in grown.attrs["gain"].values()])
        assert not set(grown.text) & set(train.text)
        for name, more in (
            ("nothing", few[:0]),
            ("`grow`", grown),
            ("self-training", _self_trained(material, few, rest)),
        ):
            rows = pd.concat([few, more])
            regression = LogisticRegression(alpha=0.1, max_iter=300).fit(vectors(rows.text), rows.label)
            both = (
                svm(rows.text, rows.label).score(test.text, test.label),
                regression.score(vectors(test.text), test.label),
            )
            accuracies.setdefault(name, []).append((*both, len(more)))
    for name, draws in accuracies.items():
        words, meanings, count = np.mean(draws, 0)
        print_row(
            f"Five labels an intent, and {name}",
            f"TF-IDF {words:.1%}",
            f"MiniLM {meanings:.1%}",
            f"{count:,.0f} more texts",
        )
    print_row(
        "The gains that `grow` reported",
        *(f"{100 * gain:+.1f}" for gain in np.mean(claims, 0)),
        f"{np.mean(seconds):.0f} CPU-seconds",
    )


def latent(material):
    """The default model, and then a plain VAE trained for as long."""
    texts, models = list(material.test.text), [material.vae, material.model("scratch", encoder="scratch")]
    print_row("Reconstruction BLEU", *(f"{corpus_bleu(vae.reconstruct(texts), [texts]).score:.1f}" for vae in models))
    ends = np.random.default_rng(0).choice(texts, (PATHS, 2)).tolist()
    counts = [np.mean([len(set(vae.interpolate(*pair, steps=7))) for pair in ends]) for vae in models]
    print_row("Different texts in 7 steps of `interpolate`", *(f"{count:.1f}" for count in counts))
