"""The clock of a run. A budget of minutes bounds the whole command, preparation and finishing included."""

import math
import time

import torch

from hf_textvae_options import DEFAULT_MINUTES, TrainingArguments

from ..modeling.errors import InputError
from ..progress import clock, say

FINISHING_SHARE = 0.07
FINISHING_SECONDS = (4.0, 30.0)
MAX_BUSYNESS = 3.0  # more than this is a download
PREPARATION_SHARE = 0.8  # beyond this there would be too little left to train in


class Budget:
    def __init__(
        self, args: TrainingArguments, device: torch.device, processes: int = 1, started: float | None = None
    ) -> None:
        self.device, self.processes = device, processes
        self.seconds = args.seconds
        self._is_default = args.minutes is None
        self._started = time.monotonic() if started is None else started
        self._cpu_started = time.process_time() if started is None else 0.0  # a command counts its imports too
        self._resumed = False
        self._extra = 0.0
        self.later_share = 0.0  # of the time that is left, for another model that is trained after this one

    def reserve(self, seconds: float) -> None:
        """More time for the steps that follow training."""
        self._extra += seconds

    def resume(self, spent: float, cpu_spent: float, seconds: float | None) -> None:
        """Take up the clock of an interrupted run."""
        self._started -= spent
        self._cpu_started -= cpu_spent
        self.seconds, self._resumed = seconds, True

    @property
    def spent(self) -> float:
        return time.monotonic() - self._started

    @property
    def cpu_spent(self) -> float:
        """Seconds of processor time, added up over this process's threads."""
        return time.process_time() - self._cpu_started

    @property
    def deadline(self) -> float:
        """Of `time.monotonic`."""
        return self._started + (self.seconds or math.inf)

    @property
    def busyness(self) -> float:
        """How many times longer work on one thread takes than it would on an idle machine."""
        return min(max(self.spent / max(self.cpu_spent, 1e-3), 1.0), MAX_BUSYNESS)

    @property
    def finishing_seconds(self) -> float:
        if self.seconds is None:
            return FINISHING_SECONDS[1]
        usual = min(max(FINISHING_SHARE * self.seconds, FINISHING_SECONDS[0]), FINISHING_SECONDS[1])
        return min(usual + self._extra, self.seconds / 4)

    @property
    def training_seconds_left(self) -> float:
        if self.seconds is None:
            return math.inf
        return (1 - self.later_share) * (self.seconds - self.finishing_seconds - self.spent)

    def allow_for(self, preparation_left: float) -> None:
        """Refuse a given budget that preparation would eat, and lengthen the default one."""
        needed = self.spent + preparation_left
        if self.seconds is None or self._resumed:
            return
        if self._is_default:
            if needed > self.seconds - 30 * DEFAULT_MINUTES:  # under half of the default is left to train in
                self.seconds = needed + 60 * DEFAULT_MINUTES
                say(f"Preparation takes about {clock(needed)}, so the run will take up to {clock(self.seconds)}.")
        elif needed > min(PREPARATION_SHARE * self.seconds, self.seconds - self.finishing_seconds):
            raise InputError(
                f"Preparation takes about {clock(needed)}, which leaves no time to train in {clock(self.seconds)}. "
                f"Give `minutes={math.ceil(needed / 30)}` or more, or leave it out."
            )
