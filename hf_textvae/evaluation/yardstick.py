"""An n-gram model of a model's own training tokens, scored on the same texts."""

from typing import Any

from ..data.tokens import Examples, TokenRows
from .assess import Material
from .kneser_ney import USUAL_ORDER, count_ngrams
from .language import measure_lm

CHARACTER_ORDER = 10


def ngram_figures(train: TokenRows, tokenizer: Any, material: Material) -> dict[str, Any]:
    texts = material.examples.texts
    order = CHARACTER_ORDER if texts.lengths.sum() > 0.9 * sum(map(len, material.texts)) else USUAL_ORDER
    findings = measure_lm(count_ngrams(train, tokenizer, order), tokenizer, Examples(texts), material.texts)
    return {"ngram_order": order} | {f"ngram_{name}": value for name, value in findings.figures.items()}
