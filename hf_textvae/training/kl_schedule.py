"""The weight of the KL term: steered to a rate, or set by a schedule."""

import math
from dataclasses import dataclass

from hf_textvae_options import OptimizerConfig

WEIGHT_RANGE = (math.log(1e-3), math.log(4.0))
SETTLED = 0.2  # the share of a run after which the target is the asked rate


@dataclass
class RateController:
    """Moves the KL weight until held-out texts get `rate` nats each."""

    rate: float
    log_weight: float = math.log(0.05)
    kl: float = 0.0  # a fading sum over training texts,
    texts: float = 0.0  # and their fading count
    held_out_ratio: float = 1.0  # held-out KL over training KL; dropout and noise set the two apart

    def target(self, progress: float) -> float:
        """Start high: a decoder that has learnt to read its code keeps reading it when the rate falls."""
        return self.rate * (1 + max(0.0, 1 - progress / SETTLED))

    @property
    def expected_kl(self) -> float:
        return self.held_out_ratio * self.kl / self.texts if self.texts else 0.0

    def error(self, progress: float) -> float:
        return _within((-1.0, 1.0), self.expected_kl / self.target(progress) - 1)

    def weight(self, progress: float) -> float:
        # The error's direct share damps the swings that the running sum alone would make.
        return math.exp(_within(WEIGHT_RANGE, self.log_weight + self.error(progress)))

    def observe(self, kl: float, texts: float, progress: float) -> None:
        self.kl, self.texts = 0.9 * self.kl + kl, 0.9 * self.texts + texts
        self.log_weight = _within(WEIGHT_RANGE, self.log_weight + 0.07 * self.error(progress))

    def observe_held_out(self, kl_per_text: float) -> None:
        if self.kl > 0.1 * self.rate * self.texts:  # near zero the ratio is noise
            measured = _within((0.5, 2.0), kl_per_text * self.texts / self.kl)
            self.held_out_ratio += 0.5 * (measured - self.held_out_ratio)


def scheduled_kl_weight(config: OptimizerConfig, controller: RateController, progress: float) -> float:
    if config.kl_schedule == "rate":
        return controller.weight(progress)
    return config.kl_weight * annealed_share(config.kl_schedule, progress, config.kl_cycles)


def annealed_share(schedule: str, progress: float, cycles: int) -> float:
    """The share of the full KL weight: rising over the first half of the run, or of each cycle."""
    if schedule == "constant" or progress >= 1:
        return 1.0
    return min(1.0, 2 * (progress * cycles % 1 if schedule == "cyclical" else progress))


def _within(limits: tuple[float, float], value: float) -> float:
    return max(limits[0], min(limits[1], value))
