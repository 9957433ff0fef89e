"""How an attribute's edits go, by a judge that takes no part in them and shares no text with those that do."""

from typing import Any

import numpy as np
from torch import Tensor

from ..inference.editing.kit import EditingKit
from ..inference.editing.search import edit_until
from ..modeling.processing import Processor
from ..modeling.vae import TextVAEModel

SURE = 2.5  # standard errors above guessing


def try_edits(
    model: TextVAEModel,
    processor: Processor,
    kit: EditingKit,
    texts: list[str],
    means: Tensor,
    classes: np.ndarray,
    count: int,
    deadline: float,
) -> dict[str, Any]:
    """On texts that the kit's classifiers have not seen.

    Of the first `count`, as many are edited as there is time for. The others teach the judge.
    """
    values = len(kit.attribute.values)
    logits = kit.word_logits(texts) + kit.probe_logits(means)
    accuracy = _balanced_accuracy(logits.argmax(1), classes)
    error = np.sqrt((1 - 1 / values) / values * (1 / np.bincount(classes)).sum()) / values
    needed = 1 / values + SURE * error

    is_tried = np.arange(len(texts)) < count
    is_tried[len(texts) - 1 - np.unique(classes[::-1], return_index=True)[1]] = False  # the judge must know each value
    sources, own = [texts[row] for row in np.flatnonzero(is_tried)], classes[is_tried]
    judge = _judge([texts[row] for row in np.flatnonzero(~is_tried)], classes[~is_tried])
    wanted = (own + np.random.default_rng(0).integers(1, values, len(own))) % values
    edits = edit_until(deadline, model, processor, kit, sources, wanted)
    wanted = wanted[: len(edits)]
    changed = np.array([result.changed for result in edits])
    return {
        "held_out_texts": len(texts),
        "accuracy": accuracy,
        "is_learnt": bool(accuracy > needed) if needed < 1 else None,
        "probe_accuracy": _balanced_accuracy(kit.attribute.probabilities(means).argmax(1), classes),
        "edited_texts": len(edits),
        "declined": float(1 - changed.mean()),
        "edit_success": float((changed & (judge.predict([result.text for result in edits]) == wanted)).mean()),
        "judge_accuracy": float(judge.score(sources, own)),
        "wording_kept": float(np.mean([result.wording_kept for result in edits if result.changed] or [1.0])),
    }


def _balanced_accuracy(read: np.ndarray, classes: np.ndarray) -> float:
    return float((np.bincount(classes, read == classes) / np.bincount(classes)).mean())


def _judge(texts: list[str], classes: np.ndarray) -> Any:
    """On runs of characters, which serve any script."""
    from sklearn.feature_extraction.text import TfidfVectorizer  # slow to import
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(2, 5), sublinear_tf=True, max_features=30_000)
    svm = LinearSVC(class_weight="balanced", dual=True, tol=0.1, random_state=0)
    return make_pipeline(vectorizer, svm).fit(texts, classes)
