"""What every exported model has: a folder, a tokenizer and a decoder to search with."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..banned_words import BannedWords
from ..errors import InputError
from ..search import SearchOptions, search
from ..texts import decode_texts
from .folder import ExportFolder
from .generator import Generator, generator_for
from .scorer import GraphScorer


class ExportedModel:
    def __init__(self, folder: ExportFolder) -> None:
        self.folder, self.manifest = folder, folder.manifest
        self.tokenizer = folder.tokenizer("tokenizer")

    def generator_for(self, seed: Any) -> Generator:
        return generator_for(seed)

    def start_tokens(self, rows: int) -> np.ndarray:
        return np.full((rows, 1), self.manifest.start_id, np.int64)

    def scorer(
        self, prompts: np.ndarray, conditioning: dict[str, np.ndarray], banned: BannedWords | None = None
    ) -> GraphScorer:
        return GraphScorer(self.folder.session("decode_step", runs_in_a_loop=True), prompts, conditioning, banned)

    def _generate(
        self,
        prompts: np.ndarray,
        conditioning: dict[str, np.ndarray],
        options: dict[str, Any],
        banned_words: Sequence[str] = (),
    ) -> tuple[list[str], np.ndarray | None]:
        """The texts, and after beam search their scores. `options` overrule the saved ones, and hold the generator."""
        fields = self.manifest.search | options
        generator = fields.pop("generator")
        chosen = SearchOptions(**fields)
        if chosen.do_sample and chosen.num_beams > 1:
            raise InputError("An exported model samples with one beam. Leave out `num_beams` or `temperature`.")
        banned = None
        if banned_words:
            banned = BannedWords(banned_words, self.tokenizer.backend, chosen.num_beams, chosen.do_sample)
        scorer = self.scorer(prompts, conditioning, banned)
        if not chosen.fills_its_beams(scorer.vocab_size):
            raise InputError(
                f"This model has too few tokens ({scorer.vocab_size}) for {chosen.num_beams} beams. Lower `num_beams`."
            )
        found = search(scorer, prompts, chosen, generator)
        texts = decode_texts(self.tokenizer.backend, [one.tokens.tolist() for one in found])
        return texts, np.array([one.score for one in found], np.float32) if chosen.num_beams > 1 else None
