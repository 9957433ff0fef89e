"""A 5-gram model of a model's own training tokens, scored on the same texts."""

from typing import Any

from ..data.tokens import Examples, TokenRows
from .assess import Material
from .kneser_ney import count_ngrams
from .language import measure_lm


def ngram_figures(train: TokenRows, tokenizer: Any, material: Material) -> dict[str, Any]:
    findings = measure_lm(count_ngrams(train, tokenizer), tokenizer, Examples(material.examples.texts), material.texts)
    return {f"ngram_{name}": value for name, value in findings.figures.items()}
