"""How unusual a text is for its length, on a scale set by held-out texts."""

from dataclasses import asdict, dataclass

import numpy as np

from ...data.dataset import Examples
from ...data.words import WORD
from ...modeling.errors import InputError
from ...modeling.processing import Processor, tokenizer_of
from ...modeling.provenance import Provenance
from ...modeling.vae import TextVAEModel
from ..scoring import batch_losses, batches, posteriors, sequence_losses

LEVELS = 30
MIN_CALIBRATION_TEXTS = 20


@dataclass(frozen=True)
class Outlier:
    index: int
    text: str
    score: float
    p_value: float  # the share of ordinary texts that score as high
    surprising_words: list[str]


def costs(model: TextVAEModel, examples: Examples) -> np.ndarray:
    """Nats to describe each text: its latent, then its words given the latent's mean. There is no noise in it."""
    posterior = posteriors(model, examples)
    return sequence_losses(model, examples, posterior.mean) + posterior.kl().numpy()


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

    @classmethod
    def fit(cls, texts: list[str], nats: np.ndarray) -> "OutlierScale":
        longest = max(map(len, texts))
        features, logs = _by_length(texts, nats, longest)
        centre = np.linalg.lstsq(features, logs)[0]
        deviations = np.abs(logs - features @ centre)
        spread = np.linalg.lstsq(features, deviations)[0]
        fitted = (centre.tolist(), spread.tolist(), float(0.3 * deviations.mean() + 1e-6), longest)
        shares = np.geomspace(len(texts), 1, LEVELS) / (len(texts) + 1)
        scores = np.quantile(cls(*fitted, [], []).score(texts, nats), 1 - shares, method="weibull")
        return cls(*fitted, shares.tolist(), scores.tolist())

    @classmethod
    def of(cls, model: TextVAEModel) -> "OutlierScale":
        model.drop_stale_results()
        remedy = "Call `calibrate()` with ordinary texts that it was not trained on, or train on with `init`."
        if not model.config.outlier_calibration:
            why = ", since its weights have changed" * Provenance.of(model.config).weights_changed
            raise InputError(f"This model has no scale for outliers{why}. {remedy}")
        try:
            scale = cls(**model.config.outlier_calibration)
            scale.p_values(scale.score(["a trial"], np.ones(1))).item()
        except (TypeError, ValueError) as error:
            raise InputError(f"The scale for outliers is damaged in the model's config.json. {remedy}") from error
        return scale

    def score(self, texts: list[str], nats: np.ndarray) -> np.ndarray:
        """Roughly standard deviations above the usual cost of a text of that length."""
        features, logs = _by_length(texts, nats, self.longest)
        deviation = np.sqrt(np.pi / 2) * np.maximum(features @ self.spread, self.least_spread)
        return np.asarray((logs - features @ self.centre) / deviation)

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


def fit_outlier_scale(model: TextVAEModel, examples: Examples, texts: list[str]) -> None:
    model.config.outlier_calibration = asdict(OutlierScale.fit(texts, costs(model, examples)))


def surprising_words(model: TextVAEModel, processor: Processor, texts: list[str], count: int = 3) -> list[list[str]]:
    """The words that the decoder expected least. It is not given the code, which would tell it those very words."""
    examples, found = Examples.of(lambda: texts, processor), {}
    tokenizer = tokenizer_of(processor)
    for rows, batch in batches(model, examples, "Finding surprising words"):
        latents = None if model.config.no_code_share else posteriors(model, examples.select(rows)).mean
        for row, losses in zip(rows, batch_losses(model, batch, latents).cpu().numpy(), strict=True):
            words = list(WORD.finditer(texts[row]))
            last_characters = [end - 1 for _, end in tokenizer.backend_tokenizer.encode(texts[row]).offsets[1:]]
            owners = np.searchsorted([word.end() for word in words], last_characters, "right").clip(max=len(words) - 1)
            totals = np.bincount(owners, losses[: len(owners)], len(words))
            found[row] = list(dict.fromkeys(words[index][0] for index in np.argsort(-totals)))[:count]
    return [found[row] for row in range(len(texts))]
