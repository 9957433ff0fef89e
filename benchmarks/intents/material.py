"""The data, the models and the peers."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sentence_transformers import SentenceTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import hf_textvae


def tfidf():
    return TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)


def svm(texts, labels):
    return make_pipeline(tfidf(), LinearSVC(random_state=0)).fit(texts, labels)


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


@dataclass
class Material:
    data: Path
    unknown: Path
    runs: Path
    split: str
    draws: int

    def __post_init__(self):
        self.train, self.validation, self.test = (
            self.read(self.data, name) for name in ("train", "validation", self.split)
        )
        self._vectors = {}

    @staticmethod
    def read(folder, split):
        return pd.read_json(folder / f"{split}.jsonl", lines=True)

    def model(self, name, **options):
        """No label is read in training."""
        if not (self.runs / name / "config.json").exists():
            hf_textvae.train(self.data, self.runs / name, minutes=5, **options)
        return hf_textvae.load(self.runs / name)

    @cached_property
    def vae(self):
        return self.model("default")

    @cached_property
    def meanings(self):
        return torch.from_numpy(self.vae.embed(self.train.text, "meaning"))

    @cached_property
    def minilm(self):
        return SentenceTransformer(self.vae.model.config.training_summary["encoder"], device="cpu")

    def minilm_vectors(self, texts):
        """Each text is read once."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            self._vectors |= zip(new, self.minilm.encode(new, batch_size=128, normalize_embeddings=True), strict=True)
        return np.stack([self._vectors[text] for text in texts])

    @cached_property
    def peers(self):
        """Each turns texts into unit vectors."""
        return [self.minilm_vectors, tfidf().fit(self.train.text).transform]
