"""How much of MiniLM's sense of similarity a VAE's latent keeps. Usage: stsb.py STSB_FOLDER MODEL [SPLIT]

Rows have `sentence1`, `sentence2` and `score`. If MODEL does not exist, it is trained from training/stsb.yaml on the
training split's sentences; their scores are never read.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from sentence_transformers import SentenceTransformer
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from splits import read_split

import hf_textvae


def sentences(rows):
    return [*rows.sentence1, *rows.sentence2]


def spearman(vectors, rows):
    first, second = np.split(normalize(vectors), 2)
    return spearmanr((first * second).sum(1), rows.score).statistic


def main(folder, model, split="test"):
    train, rows = sentences(read_split(folder, "train")), read_split(folder, split)
    if not Path(model).exists():
        hf_textvae.train(train, model, config=Path(__file__).parents[1] / "training" / "stsb.yaml")
    vae = hf_textvae.TextVAE.from_pretrained(model)
    summary, size = vae.model.config.training_summary, vae.model.config.latent_size
    figures = summary["held_out"]
    print(f"Verdict {figures['verdict']}; rate {summary['settings']['rate']:g}, held-out KL {figures['kl']:.1f}")
    print(f"VAE, {size} numbers: {spearman(vae.embed(sentences(rows)), rows):.3f}")
    encoder = SentenceTransformer(summary["encoder"], device="cpu")
    plain = encoder.encode(sentences(rows))
    print(f"Its encoder, {plain.shape[1]} numbers: {spearman(plain, rows):.3f}")
    reduced = PCA(size).fit(encoder.encode(sorted(set(train)))).transform(plain)
    print(f"PCA of that, {size} numbers: {spearman(reduced, rows):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
