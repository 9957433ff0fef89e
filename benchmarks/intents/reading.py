"""The jobs that a sentence encoder does too. The columns are ours, MiniLM and TF-IDF."""

import time

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import normalized_mutual_info_score, roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from .material import print_row


def _neighbours(material, embed, texts, count):
    index = NearestNeighbors(n_neighbors=count, metric="cosine").fit(embed(list(material.train.text)))
    return index.kneighbors(embed(list(texts)))


def search(material):
    train, test = material.train, material.test
    found = [[own[0].index for own in material.vae.similar(test.text, train.text, n=1)]]
    found += [_neighbours(material, embed, test.text, 1)[1][:, 0] for embed in material.peers]
    shares = [(train.label.to_numpy()[rows] == test.label).mean() for rows in found]
    print_row("The nearest training text has the same intent", *(f"{share:.1%}" for share in shares))


def clusters(material):
    texts, labels = list(material.test.text), material.test.label
    count, (minilm, tfidf) = labels.nunique(), material.peers
    found = [material.vae.cluster(texts, count).assignments]
    for vectors in (minilm(texts), normalize(TruncatedSVD(300, random_state=0).fit_transform(tfidf(texts)))):
        found.append(KMeans(count, n_init=3, random_state=0).fit_predict(vectors))
    print_row(f"NMI of {count} clusters", *(f"{normalized_mutual_info_score(labels, own):.3f}" for own in found))
    chosen = material.vae.cluster(texts)
    nmi = normalized_mutual_info_score(labels, chosen.assignments)
    print_row("NMI with the number left to the data", f"{nmi:.3f} ({len(chosen.names)} clusters)", "", "")


def outliers(material):
    """A peer's score is the mean distance of five neighbours, and its threshold comes from the validation split."""
    known = material.test.text
    texts = [*known, *material.read(material.unknown, material.split).text]
    is_unknown = np.arange(len(texts)) >= len(known)
    scores, alarms = [material.vae.score(texts)], [len(material.vae.outliers(known, 0.05)) / len(known)]
    for embed in material.peers:
        scores.append(_neighbours(material, embed, texts, 5)[0].mean(1))
        threshold = np.quantile(_neighbours(material, embed, material.validation.text, 5)[0].mean(1), 0.95)
        alarms.append((scores[-1][~is_unknown] > threshold).mean())
    print_row("AUROC for out-of-scope queries", *(f"{roc_auc_score(is_unknown, own):.3f}" for own in scores))
    print_row("False alarms, when 5% are asked for", *(f"{share:.1%}" for share in alarms))


def speed(material):
    """The best of three, in turns. sentence-transformers gets the better of two batch sizes."""
    vae, minilm, texts = material.vae, material.minilm, list(material.test.text[:1000])
    jobs = [vae.embed, lambda texts: minilm.encode(texts), lambda texts: minilm.encode(texts, batch_size=128)]
    for name, batches in (
        ("Texts embedded a second", [texts]),
        ("The same, one at a time", [[text] for text in texts[:100]]),
    ):
        seconds = np.zeros((3, len(jobs)))
        for (turn, number), _ in np.ndenumerate(seconds):
            started = time.perf_counter()
            for batch in batches:
                jobs[number](batch)
            seconds[turn, number] = time.perf_counter() - started
        rates = sum(map(len, batches)) / seconds.min(0)
        print_row(name, f"{rates[0]:,.0f}", f"{rates[1:].max():,.0f}", "")
