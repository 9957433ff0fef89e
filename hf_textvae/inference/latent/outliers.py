"""How unusual a text is for its length, on a scale set by held-out texts."""

from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import numpy as np

from ...data.dataset import Examples
from ...data.words import WORD
from ...modeling.errors import InputError
from ...modeling.processing import Processor, tokenizer_of
from ...modeling.provenance import Provenance
from ...modeling.vae import TextVAEModel
from ..inputs import check_lengths, written_examples
from ..scoring import batch_losses, batches, posteriors, sequence_losses
from .casing import in_usual_case
from .searching import nearest

LEVELS = 30
WORDING_SHARE = 0.15
WORDING_HANDICAP = 2.0  # in standard deviations
MIN_CALIBRATION_TEXTS = 20


@dataclass(frozen=True)
class Outlier:
    index: int
    text: str
    score: float
    p_value: float  # the share of ordinary texts that score as high
    surprising_words: list[str]


class Costs(NamedTuple):
    nats: np.ndarray  # to describe each text: with no code, or its latent and then its words given the latent's mean
    distances: np.ndarray  # of its meaning from the nearest group of training texts; zeros if it has none


def costs(model: TextVAEModel, processor: Processor, texts: list[str], ignore_case: bool = True) -> Costs:
    """There is no noise in them."""
    check_lengths(model, processor, texts)
    if ignore_case:
        texts = in_usual_case(tokenizer_of(processor).backend_tokenizer, texts)
    examples, bottleneck = written_examples(model, processor, texts), model.bottleneck
    posterior = posteriors(model, examples)
    if model.config.meaning_size and model.config.no_code_share:
        nats = sequence_losses(model, examples)
    else:
        nats = sequence_losses(model, examples, posterior.mean) + bottleneck.learnt(posterior).kl().numpy()
    if not model.config.meaning_size:
        return Costs(nats, np.zeros(len(texts)))
    centres = bottleneck.unit(model.meaning.prior.centres[model.meaning.prior.shares > 0].float().cpu())
    return Costs(nats, 1 - nearest(bottleneck.unit(posterior.mean), [centres], 1)[0][:, 0].double().numpy())


def _by_length(texts: list[str], nats: np.ndarray, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """Features of each length, and the log cost. A text longer than any calibrated one is scaled down to that size."""
    sizes = np.array([[len(text.split()), len(text)] for text in texts]).reshape(-1, 2)  # some scripts have no spaces
    shrink = np.minimum(longest / sizes[:, 1], 1)
    return np.column_stack([np.ones(len(texts)), np.sqrt(sizes * shrink[:, None])]), np.log1p(nats * shrink)


@dataclass(frozen=True)
class OutlierScale:
    """The log cost that is usual for a length, its spread, and the scores that held-out texts exceeded."""

    centre: list[float]
    spread: list[float]
    least_spread: float
    longest: int  # in characters
    shares: list[float]  # falling
    scores: list[float]  # exceeded by those shares
    ignores_case: bool = False
    distances: list[float] | None = None  # the mean and deviation of those of meanings
    joined: list[float] | None = None  # and of the two parts' scores together

    @classmethod
    def fit(cls, texts: list[str], costs: Costs) -> OutlierScale:
        longest = max(map(len, texts))
        features, logs = _by_length(texts, costs.nats, longest)
        centre = np.linalg.lstsq(features, logs)[0]
        deviations = np.abs(logs - features @ centre)
        spread = np.linalg.lstsq(features, deviations)[0]
        scale = cls(centre.tolist(), spread.tolist(), float(0.3 * deviations.mean() + 1e-6), longest, [], [], True)
        if costs.distances.std() > 0:
            scale = replace(scale, distances=_moments(costs.distances), joined=[0.0, 1.0])
            scale = replace(scale, joined=_moments(scale.score(texts, costs)))
        shares = np.geomspace(len(texts), 1, LEVELS) / (len(texts) + 1)
        scores = np.quantile(scale.score(texts, costs), 1 - shares, method="weibull")
        return replace(scale, shares=shares.tolist(), scores=scores.tolist())

    @classmethod
    def of(cls, model: TextVAEModel) -> OutlierScale:
        model.drop_stale_results()
        remedy = "Call `calibrate()` with ordinary texts that it was not trained on, or train on with `init`."
        if not model.config.outlier_calibration:
            why = ", since its weights have changed" * Provenance.of(model.config).weights_changed
            raise InputError(f"This model has no scale for outliers{why}. {remedy}")
        try:
            scale = cls(**model.config.outlier_calibration)
            scale.p_values(scale.score(["a trial"], Costs(np.ones(1), np.ones(1)))).item()
        except (TypeError, ValueError) as error:
            raise InputError(f"The scale for outliers is damaged in the model's config.json. {remedy}") from error
        return scale

    def score(self, texts: list[str], costs: Costs) -> np.ndarray:
        """Roughly standard deviations above the usual cost of a text of that length."""
        features, logs = _by_length(texts, costs.nats, self.longest)
        deviation = np.sqrt(np.pi / 2) * np.maximum(features @ self.spread, self.least_spread)
        wording = np.asarray((logs - features @ self.centre) / deviation)
        if not (self.distances and self.joined):
            return wording
        meaning = (costs.distances - self.distances[0]) / self.distances[1]
        # Either can make an outlier. Wording counts for less, since ordinary texts often hold a rare name.
        joined = np.logaddexp(meaning + WORDING_SHARE * wording, wording - WORDING_HANDICAP)
        return np.asarray((joined - self.joined[0]) / self.joined[1])

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(np.interp(scores, self.scores, np.log(self.shares), left=0.0))

    def threshold(self, false_alarm_rate: float) -> float:
        if not self.shares[-1] <= false_alarm_rate < 1:
            raise InputError(
                f"`false_alarm_rate` is {false_alarm_rate}; give a share below 1 "
                f"and of at least {self.shares[-1]:.2g}, "
                f"the finest that {round(1 / self.shares[-1]) - 1} held-out texts can tell."
            )
        return float(np.interp(-np.log(false_alarm_rate), -np.log(self.shares), self.scores))


def _moments(values: np.ndarray) -> list[float]:
    return [float(values.mean()), float(values.std())]


def fit_outlier_scale(model: TextVAEModel, processor: Processor, texts: list[str]) -> None:
    model.config.outlier_calibration = asdict(OutlierScale.fit(texts, costs(model, processor, texts)))


def surprising_words(model: TextVAEModel, processor: Processor, texts: list[str], count: int = 3) -> list[list[str]]:
    """The words that the decoder expected least. It is not given the code, which would tell it those very words."""
    tokenizer, given = tokenizer_of(processor), texts
    texts = in_usual_case(tokenizer.backend_tokenizer, given)
    examples, found = Examples.of(lambda: texts, processor), {}
    for rows, batch in batches(model, examples, "Finding surprising words"):
        latents = None if model.config.no_code_share else posteriors(model, examples.select(rows)).mean
        for row, losses in zip(rows, batch_losses(model, batch, latents).cpu().numpy(), strict=True):
            words = list(WORD.finditer(texts[row]))
            last_characters = [end - 1 for _, end in tokenizer.backend_tokenizer.encode(texts[row]).offsets[1:]]
            owners = np.searchsorted([word.end() for word in words], last_characters, "right").clip(max=len(words) - 1)
            totals = np.bincount(owners, losses[: len(owners)], len(words))
            found[row] = list(dict.fromkeys(WORD.findall(given[row])[index] for index in np.argsort(-totals)))[:count]
    return [found[row] for row in range(len(texts))]
