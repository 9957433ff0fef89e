"""Writing a text for a source, beside the best answer that needs no model."""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

from ...data.dataset import ArrayRows, chunked
from ...data.holdout import loose_hashes
from ...data.words import plain_words
from ...inference.latent.searching import nearest
from ..word_index import WordIndex
from . import flaws
from .grading import Example, Grade, Job, Scale, gain, typical
from .trial import TrainingSample, Trial

BESIDE_NO_MODEL = Scale(poor=0.1, good=0.3)
SOLVED = 0.9  # the share of outputs that match a reference; looking up may then do as well, and the model is no worse
THUMBNAIL_SIDE = 8
IMAGES_AT_ONCE = 256


class Kind(NamedTuple):
    measure: str
    best: float
    level: Scale  # a model can beat its baselines and still be of no use
    outcomes: tuple[str, str, str]  # by grade


OF_IMAGES = Kind(
    "CIDEr",
    1000,
    Scale(poor=45, good=60),
    ("Its captions often miss the picture", "Gets the scene, and often a detail wrong", "Describes most pictures well"),
)
TRANSLATION = Kind(
    "ROUGE-L",
    100,
    Scale(poor=45, good=60),
    ("Loses much of what a sentence says", "Gets the gist, with many mistakes", "Gets most of a sentence right"),
)
OTHER_TEXT = Kind(  # which has many right answers
    "ROUGE-L",
    100,
    Scale(poor=20, good=30),
    ("Writes little of what people wrote", "Writes some of what people wrote", "Writes much of what people wrote"),
)


def caption(trial: Trial) -> Job:
    from ..text_metrics import Cider, RougeL

    config, cases = trial.model.config, trial.output.captions
    kind = OF_IMAGES if config.reads_images else TRANSLATION if config.by_sentence else OTHER_TEXT
    each = (Cider if config.reads_images else RougeL).each
    written, references = [case["beams"][0].text for case in cases], [case["references"] for case in cases]
    ours = kind.best * each(written, references)
    rivals = {name: kind.best * each(texts, references) for name, texts in _answers_without_a_model(trial).items()}
    baseline = max(rivals, key=lambda name: rivals[name].mean())
    are_right = np.array([case["fault"] is None for case in cases])
    excess = flaws.Flaws(_flaws(trial, written), _flaws(trial, [own[0] for own in references]))

    def margin(rows: np.ndarray) -> Grade:
        if are_right[rows].mean() >= SOLVED:
            return Grade.GOOD
        return BESIDE_NO_MODEL(gain(ours[rows].mean(), rivals[baseline][rows].mean(), kind.best))

    beside = (f"; hardly better than {baseline}, or worse", f"; a little better than {baseline}", "")[
        margin(np.arange(len(ours)))
    ]
    job = Job(
        f"{kind.outcomes[kind.level(ours.mean())]}{beside}{excess.in_words()}.",
        kind.measure,
        float(ours.mean()),
        baseline,
        float(rivals[baseline].mean()),
        count=len(cases),
        flaws=excess.shares(),
        examples=[Example(cases[row]["source"], written[row]) for row in typical(ours)],
    )
    return job.graded(lambda rows: min(kind.level(ours[rows].mean()), margin(rows), excess.grade(rows)))


def _flaws(trial: Trial, texts: list[str]) -> dict[str, np.ndarray]:
    sources = [] if trial.model.config.reads_images else [case["source"] for case in trial.output.captions]
    return {
        "loops": flaws.loops(texts),
        "sameness": flaws.repeats(texts),
        "copies": np.isin(loose_hashes(texts), loose_hashes(trial.train.texts if trial.train else [])),
        "broken_words": flaws.strange_words(texts, trial.vocabulary, sources),
    }


def _answers_without_a_model(trial: Trial) -> dict[str, list[str]]:
    cases, train = trial.output.captions, trial.train
    sources = [case["source"] for case in cases]
    texts = train.texts if train else trial.dataset.texts
    commonest = texts[(trial.training_index or WordIndex(texts)).most_typical()]
    answers = {"the commonest answer": [commonest] * len(cases)}
    if train:
        rows = _nearest_images(trial, train) if train.images else WordIndex(train.sources).nearest(sources)
        answers["the nearest training example's text"] = [texts[row] for row in rows]
    if not trial.model.config.reads_images:
        words, length = list(map(plain_words, sources)), np.median([len(plain_words(text)) for text in texts])
        answers["the start of the source"] = [" ".join(own[: round(length)]) for own in words]
        if np.median(list(map(len, words))) <= 2 * length:
            answers["the source itself"] = sources
    return answers


def _nearest_images(trial: Trial, train: TrainingSample) -> np.ndarray:
    asked = trial.dataset.examples.sources
    assert isinstance(asked, ArrayRows) and train.images and train.pictured is not None
    keys = _image_vectors(train.images)
    queries = _image_vectors(asked.select(np.array([case["row"] for case in trial.output.captions])))
    queries, keys = (F.normalize(vectors - keys.mean(0), dim=1) for vectors in (queries, keys))
    return np.asarray(train.pictured[nearest(queries, [keys], 1)[1][:, 0].numpy()])


def _image_vectors(images: ArrayRows) -> torch.Tensor:
    """A frozen encoder's summary of each picture or, where there is none, a thumbnail."""
    chunks = (
        images.inputs(np.array(rows))[images.name].float() for rows in chunked(range(len(images)), IMAGES_AT_ONCE)
    )
    if images.name == "features":  # [pictures, cells, channels]
        return torch.cat([chunk[:, 0] for chunk in chunks])
    return torch.cat([F.adaptive_avg_pool2d(chunk, THUMBNAIL_SIDE).flatten(1) for chunk in chunks])
