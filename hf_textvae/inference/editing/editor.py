"""The editor: a model that reads a value's cue and a text with blanks, and writes what goes in the blanks."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self
from unicodedata import normalize

import numpy as np
import torch
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModelForSeq2SeqLM

from ...data.batching import length_groups
from ...data.dataset import Examples, TokenRows
from ...data.spans import is_word
from ...modeling.attachments import Tensors
from ...modeling.kernels import packed_linears
from ...modeling.pretrained import only_errors_logged
from ...modeling.source_conditioned import SourceConditionedModel
from ...modeling.tokenization import BROKEN_CHARACTER
from ..scoring import sequence_losses
from .blanks import Blanked

SOURCE_TOKENS_AT_ONCE = 8192  # beams included
SPARE_TOKENS = 5  # for each blank, beyond as many as it had


@dataclass(frozen=True)
class Markup:
    """The tokens that are not the text's own."""

    start: list[int]  # of what the decoder writes
    before: list[int]  # these two go around a source
    after: list[int]
    blanks: list[int]  # for the first, the second and so on; they need not differ
    cues: list[list[int]]  # for each value
    end: int
    pad: int


class Request(NamedTuple):
    blanked: Blanked
    value: int | None


class Filling(NamedTuple):
    fills: tuple[str, ...]
    nats: float


@dataclass
class Editor:
    model: SourceConditionedModel
    tokenizer: Tokenizer
    markup: Markup

    def __post_init__(self) -> None:
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.tokenizer.encode_special_tokens = True  # one that is typed in a text is text

    @cached_property
    def is_pretrained(self) -> bool:
        return bool(self.model.pretrained_parts())

    def has_token(self, word: str) -> bool:
        return len(self.tokenizer.encode(f" {word}", add_special_tokens=False)) == 1

    def _tokens(self, groups: Sequence[Sequence[str]]) -> list[list[list[int]]]:
        pieces = list(dict.fromkeys(chain.from_iterable(groups)))
        encoded = self.tokenizer.encode_batch_fast(
            [normalize("NFC", piece) for piece in pieces], add_special_tokens=False
        )
        ids = {piece: encoding.ids for piece, encoding in zip(pieces, encoded, strict=True)}
        return [[ids[piece] for piece in group] for group in groups]

    def _rows(self, rows: list[list[int]]) -> TokenRows:
        lengths = np.array([len(row) for row in rows], np.int32)
        flat = np.fromiter(chain.from_iterable(rows), np.int32)
        return TokenRows(flat, lengths.cumsum() - lengths, lengths, self.markup.end, self.markup.pad)

    def _sources(self, requests: Sequence[Request]) -> TokenRows:
        markup, rows = self.markup, []
        groups = [[part.rstrip() for part in blanked.parts] for blanked, _ in requests]
        for (_, value), (first, *parts) in zip(requests, self._tokens(groups), strict=True):
            cue = [] if value is None else markup.cues[value]
            rows.append([*markup.before, *cue, *first, *self._marked(parts), *markup.after])
        return self._rows(rows)

    def _marked(self, pieces: list[list[int]]) -> list[int]:
        return [token for blank, piece in zip(self.markup.blanks, pieces, strict=False) for token in (blank, *piece)]

    def examples(self, requests: Sequence[Request], fills: Sequence[Sequence[str]]) -> Examples:
        """A fill takes the space before its blank, since tokens carry theirs in front."""
        groups = [
            [" " * bool(fill and part[-1:].isspace()) + fill for part, fill in zip(blanked.parts, own, strict=False)]
            for (blanked, _), own in zip(requests, fills, strict=True)
        ]
        targets = [[*self.markup.start, *self._marked(own)] for own in self._tokens(groups)]
        return Examples(self._rows(targets), self._sources(requests))

    def nats(self, requests: Sequence[Request], fills: Sequence[Sequence[str]]) -> np.ndarray:
        with packed_linears(8 * len(requests), self.model.device):
            return sequence_losses(self.model, self.examples(requests, fills))

    def fill(self, requests: Sequence[Request], beams: int) -> list[list[Filling]]:
        """For each, the beams that fill every blank, likeliest first."""
        markup, sources, found = self.markup, self._sources(requests), list[list[Filling]]([] for _ in requests)
        removed = self._tokens([blanked.removed for blanked, _ in requests])
        room = [
            sum(map(len, own)) + SPARE_TOKENS * len(blanked.parts)
            for own, (blanked, _) in zip(removed, requests, strict=True)
        ]
        for rows in length_groups(sources.lengths, SOURCE_TOKENS_AT_ONCE // beams):
            prompt = torch.tensor([*markup.start, markup.blanks[0]], device=self.model.device)
            with packed_linears(len(rows) * beams * self.is_pretrained, self.model.device):
                output = self.model.generate(
                    sources.padded(rows).to(self.model.device),
                    decoder_input_ids=prompt.expand(len(rows), -1),
                    decoder_start_token_id=markup.start[0],
                    eos_token_id=markup.end,
                    pad_token_id=markup.pad,
                    num_beams=beams,
                    num_return_sequences=beams,
                    length_penalty=0.0,
                    max_new_tokens=int(min(max(room[row] for row in rows), self.model.backend.max_new_tokens - 3)),
                    with_scores=True,
                )
            written, scores = output.sequences[:, len(prompt) :].tolist(), output.sequences_scores.tolist()
            for row, tokens, score in zip(rows.repeat(beams), written, scores, strict=True):
                fills = self._fills(tokens)
                if fills is not None and len(fills) == len(requests[row].blanked.parts) - 1:
                    found[row].append(Filling(fills, -score))
        return found

    def _fills(self, tokens: list[int]) -> tuple[str, ...] | None:
        """None if they were cut short, or are not whole words."""
        if self.markup.end not in tokens:
            return None
        pieces: list[list[int]] = [[]]
        for token in tokens[: tokens.index(self.markup.end)]:
            pieces.append([]) if token in self.markup.blanks else pieces[-1].append(token)
        fills = tuple(self.tokenizer.decode(piece).strip() for piece in pieces)
        are_whole = all(is_word(fill[:2].split()[0]) and BROKEN_CHARACTER not in fill for fill in fills if fill)
        return fills if are_whole else None

    def tensors(self) -> Tensors:
        """All of it. Weights are rounded to float16, which halves the file."""
        config = json.loads(self.model.config.to_json_string())
        parts = {"config": config, "tokenizer": self.tokenizer.to_str(), "markup": vars(self.markup)}
        packed = torch.frombuffer(bytearray(zlib.compress(json.dumps(parts).encode())), dtype=torch.uint8)
        weights = chain(self.model.named_parameters(), self.model.named_buffers())  # tied ones come once
        return {"editor": packed} | {f"editor.{name}": weight.detach().cpu().half() for name, weight in weights}

    @classmethod
    def from_tensors(cls, tensors: Tensors, device: torch.device) -> Self:
        parts: dict[str, Any] = json.loads(zlib.decompress(tensors["editor"].numpy().tobytes()))
        config = AutoConfig.for_model(**parts["config"])
        weights = {
            name.removeprefix("editor."): weight.float()
            for name, weight in tensors.items()
            if name.startswith("editor.")
        }
        with only_errors_logged():
            kind = AutoModelForSeq2SeqLM._model_mapping[type(config)]
            model = kind.from_pretrained(None, config=config, state_dict=weights, dtype=torch.float32)
        return cls(model.to(device), Tokenizer.from_str(parts["tokenizer"]), Markup(**parts["markup"]))
