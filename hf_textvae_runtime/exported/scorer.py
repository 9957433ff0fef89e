"""The graph of `decode_step`, as the search's `Scorer`."""

from typing import Any

import numpy as np

from ..banned_words import BannedWords
from ..search import Places, Scorer

PAST = "past_"  # starts the name of each block's keys and values, [slots, rows, 2, heads, size]
CODE = "code"  # has a row for each row; all other conditioning has one for each input


class GraphScorer(Scorer):
    """The graph picks each row's past itself, and gives log-probabilities."""

    def __init__(
        self, session: Any, prompts: np.ndarray, conditioning: dict[str, np.ndarray], banned: BannedWords | None = None
    ) -> None:
        self.session, self.banned = session, banned
        shapes = {item.name: item.shape for item in session.get_inputs() if item.name.startswith(PAST)}
        self.past_names, self.output_names = list(shapes), [item.name for item in session.get_outputs()]
        self.source_names = [name for name in conditioning if name != CODE]
        self.rows = len(prompts)
        self.feed = conditioning | {
            name: np.zeros((0, self.rows, *shape[2:]), np.float32) for name, shape in shapes.items()
        }
        for tokens in prompts.T:
            self.advance(np.ascontiguousarray(tokens), None, None)
        self.vocab_size = self.scores.shape[1]

    def advance(self, tokens: np.ndarray, parents: np.ndarray | None, kept: np.ndarray | None) -> None:
        feed = self.feed
        if kept is not None:
            feed |= {name: feed[name][kept] for name in self.source_names}
        if CODE in feed and (kept is not None or len(tokens) != self.rows):  # an input's rows share a code
            feed[CODE] = feed[CODE][parents]
        self.rows = len(tokens)
        feed["tokens"], feed["parents"] = tokens, np.arange(self.rows) if parents is None else parents
        self.scores, *present = self.session.run(self.output_names, feed)
        feed.update(zip(self.past_names, present, strict=True))

    def repeat(self, times: int) -> None:
        self.scores = self.scores.repeat(times, 0)

    def normalise(self) -> None:
        """They are already."""

    def forbid(self, places: Places) -> None:
        self.scores[places] = -np.inf

    def steer(self, written: np.ndarray, inputs: np.ndarray) -> None:
        if self.banned is not None:
            self.banned.forbid(written, self.scores)

    def to_numpy(self) -> np.ndarray:
        return self.scores
