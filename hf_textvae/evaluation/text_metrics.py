"""BLEU, chrF, ROUGE-L and CIDEr as `evaluate` modules that need no network. Each takes a list of references a text."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import chain, zip_longest
from typing import Any

import datasets
import evaluate
import numpy as np
import regex
import sacrebleu
from rouge_score.rouge_scorer import RougeScorer

from ..data.words import HAN, OTHER_UNSPACED, ngram_counts, plain_words

_HAN, _OTHER_UNSPACED = regex.compile(f"[{HAN}]"), regex.compile(f"[{OTHER_UNSPACED}]")
_OTHER_SCRIPT = regex.compile(r"[^\P{L}\p{Latin}\p{Cyrillic}\p{Greek}\p{Common}]")


def bleu_tokenizer(references: Iterable[str]) -> str:
    """sacreBLEU's usual `13a` finds words only between spaces, and knows only ASCII punctuation."""
    texts = list(references)

    def share(script: regex.Pattern[str]) -> float:
        return sum(bool(not text.isascii() and script.search(text)) for text in texts) / max(len(texts), 1)

    if share(_OTHER_UNSPACED) > 0.25:
        return "char"
    if share(_HAN) > 0.05:
        return "zh"
    return "intl" if share(_OTHER_SCRIPT) > 0.05 else "13a"


class _TextMetric(evaluate.Metric):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"keep_in_memory": kwargs.get("num_process", 1) == 1, **kwargs})

    def _info(self) -> evaluate.MetricInfo:
        text = datasets.Value("string")
        features = datasets.Features({"predictions": text, "references": datasets.Sequence(text)})
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=features)


def _streams(references: list[list[str]]) -> list[Any]:
    """sacrebleu wants one list for each position, with None where a text has fewer references."""
    return list(zip_longest(*references))


class Bleu(_TextMetric):
    """Corpus BLEU-4 by sacrebleu, from 0 to 100, with the tokenizer that suits the references' script."""

    def _compute(
        self, predictions: list[str], references: list[list[str]], lowercase: bool = False
    ) -> dict[str, float]:
        return {"bleu": _bleu_for(references, lowercase).corpus_score(predictions, _streams(references)).score}


def _bleu_for(references: list[list[str]], lowercase: bool = False) -> sacrebleu.BLEU:
    options: dict[str, Any] = {"lowercase": lowercase, "force": True, "tokenize": bleu_tokenizer(chain(*references))}
    split = sacrebleu.BLEU(**options).tokenizer
    # Or a perfect copy of references that are all shorter than four words would score 0.
    longest = max((len(split(text).split()) for text in chain(*references)), default=1)
    return sacrebleu.BLEU(**options, max_ngram_order=min(max(longest, 1), 4))


class BleuCounts:
    """Each text's matches, from which the corpus BLEU of any choice of them is quick to find."""

    def __init__(self, predictions: list[str], references: list[str]) -> None:
        metric = _bleu_for([references])
        found = (metric.corpus_score([text], [[wanted]]) for text, wanted in zip(predictions, references, strict=True))
        rows = [(one.counts, one.totals, (one.sys_len, one.ref_len)) for one in found]
        self.matches, self.totals, self.lengths = map(np.array, zip(*rows, strict=True))

    def score(self, rows: np.ndarray | slice = slice(None)) -> float:
        matches, totals, lengths = (part[rows].sum(0).tolist() for part in (self.matches, self.totals, self.lengths))
        written, wanted = lengths
        return sacrebleu.BLEU.compute_bleu(matches, totals, written, wanted, "exp", max_ngram_order=len(totals)).score

    def words_kept(self) -> np.ndarray:
        """As a share of the longer of each pair."""
        return np.asarray(self.matches[:, 0] / self.lengths.max(1).clip(min=1))


class Chrf(_TextMetric):
    """Corpus chrF by sacrebleu, from 0 to 100."""

    def _compute(
        self, predictions: list[str], references: list[list[str]], lowercase: bool = False
    ) -> dict[str, float]:
        return {"chrf": sacrebleu.CHRF(lowercase=lowercase).corpus_score(predictions, _streams(references)).score}


class _PlainWords:
    tokenize = staticmethod(plain_words)  # rouge_score's own drops every letter outside a to z


class RougeL(_TextMetric):
    """Mean ROUGE-L F1 against each text's best reference, by rouge_score, from 0 to 100."""

    def _compute(self, predictions: list[str], references: list[list[str]]) -> dict[str, float]:
        return {"rouge_l": 100 * float(self.each(predictions, references).mean())}

    @staticmethod
    def each(predictions: list[str], references: list[list[str]]) -> np.ndarray:
        """From 0 to 1."""
        scorer, pairs = RougeScorer(["rougeL"], tokenizer=_PlainWords()), zip(predictions, references, strict=True)
        return np.array([scorer.score_multi(wanted, text)["rougeL"].fmeasure for text, wanted in pairs], float)


class Cider(_TextMetric):
    """CIDEr-D (Vedantam et al. 2015) times 100, with document frequencies from the references."""

    def _compute(self, predictions: list[str], references: list[list[str]]) -> dict[str, float]:
        return {"cider": 1000 * float(self.each(predictions, references).mean())}

    @classmethod
    def each(cls, predictions: list[str], references: list[list[str]]) -> np.ndarray:
        """From 0 to 1."""
        written = [plain_words(text) for text in predictions]
        wanted = [[plain_words(text) for text in texts] for texts in references]
        return np.mean([cls._similarities(written, wanted, order) for order in range(1, 5)], axis=0)

    @staticmethod
    def _similarities(written: list[list[str]], wanted: list[list[list[str]]], order: int) -> list[float]:
        documents = Counter(
            gram for texts in wanted for gram in {gram for words in texts for gram in ngram_counts(words, order)}
        )

        def weights(words: list[str]) -> dict[tuple[str, ...], float]:
            return {
                gram: count * math.log(len(wanted) / max(documents[gram], 1))
                for gram, count in ngram_counts(words, order).items()
            }

        def similarity(words: list[str], reference: list[str]) -> float:
            ours, theirs = weights(words), weights(reference)
            overlap = sum(min(weight, theirs[gram]) * theirs[gram] for gram, weight in ours.items() if gram in theirs)
            sizes = math.hypot(*ours.values()) * math.hypot(*theirs.values())
            return overlap / (sizes or 1) * math.exp(-((len(words) - len(reference)) ** 2) / (2 * 6**2))

        return [
            float(np.mean([similarity(words, other) for other in texts]))
            for words, texts in zip(written, wanted, strict=True)
        ]


def bleu(predictions: list[str], references: list[list[str]], lowercase: bool = False) -> float:
    return float(Bleu().compute(predictions=predictions, references=references, lowercase=lowercase)["bleu"])


def caption_metrics(predictions: list[str], references: list[list[str]], drop_punctuation: bool) -> dict[str, float]:
    """All four, in lower case."""
    if drop_punctuation:
        predictions = [" ".join(plain_words(text)) for text in predictions]
        references = [[" ".join(plain_words(text)) for text in texts] for texts in references]
    data = {"predictions": predictions, "references": references}
    scores = {"bleu": bleu(predictions, references, lowercase=True), **Chrf().compute(**data, lowercase=True)}
    return scores | RougeL().compute(**data) | Cider().compute(**data)
