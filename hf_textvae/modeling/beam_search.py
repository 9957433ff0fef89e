"""Greedy search, sampling and beam search that give the stock loop's results, on only the rows that still matter.

Scores over the vocabulary stay in torch. The bookkeeping is in NumPy, whose calls on small arrays are far cheaper.
"""

import bisect
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import TopPLogitsWarper

from .kernels import top_scores
from .search_options import SearchOptions
from .steppers import Stepper


class Hypothesis(NamedTuple):
    tokens: np.ndarray  # the prompt included
    score: float = 0.0
    beam_indices: np.ndarray | None = None  # the beam that each new token continued


def _processed(scores: Tensor, written: np.ndarray, inputs: np.ndarray, length: int, options: SearchOptions) -> Tensor:
    """`scores` are for the `length`th new token after `written`, [inputs, rows of each, tokens]."""
    if length <= options.min_new_tokens:
        scores[:, options.eos_token_ids] = -torch.inf
    if options.masks or options.steering:
        tokens = torch.from_numpy(written.reshape(len(scores), -1)).to(scores.device)
        for processor in options.masks:
            scores = processor(tokens, scores)
        for processor in options.steering:
            owners = torch.from_numpy(inputs.repeat(len(scores) // len(inputs))).to(scores.device)
            scores = processor.for_inputs(tokens, scores, owners)
    return scores


def _is_end(tokens: np.ndarray, options: SearchOptions) -> np.ndarray:
    return (
        tokens == options.eos_token_ids[0]
        if len(options.eos_token_ids) == 1
        else np.isin(tokens, options.eos_token_ids)
    )


def _advance(stepper: Stepper, *arrays: np.ndarray | None) -> Tensor:
    device = stepper.first_logits.device
    tokens, parents, kept = (None if array is None else torch.from_numpy(array).to(device) for array in arrays)
    assert tokens is not None
    return stepper.step(tokens, parents, kept)


def _choose(scores: Tensor, options: SearchOptions) -> np.ndarray:
    if not options.do_sample:
        return scores.numpy().argmax(1) if scores.is_cpu else scores.argmax(1).cpu().numpy()
    tokens = None
    if 0 < options.top_k < scores.shape[1]:
        scores, tokens = top_scores(scores[:, None], options.top_k)
    scores = scores / options.temperature
    if options.top_p < 1:
        scores = TopPLogitsWarper(options.top_p)(None, scores)
    # One random number a row; `multinomial` draws one for every token.
    ladder = scores.softmax(1).cumsum(1)
    if not ladder[:, -1].isfinite().all():
        raise RuntimeError("The model's probabilities are not finite, so nothing can be sampled from them.")
    heights = 1 - torch.rand(len(ladder), 1, generator=options.generator)  # on the CPU, so a seed holds on any device
    drawn = torch.searchsorted(ladder, heights.to(ladder) * ladder[:, -1:])
    return (drawn if tokens is None else tokens.gather(1, drawn))[:, 0].cpu().numpy()


def single_search(stepper: Stepper, prompts: np.ndarray, options: SearchOptions) -> list[Hypothesis]:
    """One row for each returned sequence, which leaves the batch when it ends."""
    rows = np.arange(len(prompts) * options.num_return_sequences)
    found: dict[int, Hypothesis] = {}
    logits, written, parents = stepper.first_logits, prompts, None
    if options.num_return_sequences > 1:
        parents = rows // options.num_return_sequences
        logits, written = logits.repeat_interleave(options.num_return_sequences, 0), prompts[parents]
    for length in range(1, options.max_new_tokens + 1):
        tokens = _choose(
            _processed(logits.float(), written, rows // options.num_return_sequences, length, options), options
        )
        written = np.concatenate([written, tokens[:, None]], axis=1)
        ended = _is_end(tokens, options) | (length == options.max_new_tokens)
        if ended.any():
            found |= zip(rows[ended].tolist(), map(Hypothesis, written[ended]), strict=True)
            if not len(going := np.flatnonzero(~ended)):
                break
            rows, tokens, written = rows[going], tokens[going], written[going]
            parents = going if parents is None else parents[going]
        logits, parents = _advance(stepper, tokens, parents, parents), None
    return [found[row] for row in range(len(found))]


class _Finished:
    """The best finished sequences of each input."""

    def __init__(self, inputs: int, options: SearchOptions) -> None:
        self.options = options
        self.best: list[list[Hypothesis]] = [[] for _ in range(inputs)]
        self.scores = np.full((inputs, options.num_beams), -np.inf, np.float32)

    def add(self, owners: np.ndarray, sequences: Iterable[Hypothesis]) -> None:
        for owner, found in zip(owners.tolist(), sequences, strict=True):
            if self.options.on_finished is not None:
                self.options.on_finished(owner, found)
            own = self.best[owner]
            bisect.insort(own, found, key=lambda other: -other.score)
            del own[self.options.num_beams :]
            self.scores[owner, : len(own)] = [other.score for other in own]

    def beams_needed(self, inputs: np.ndarray, totals: np.ndarray, length: int) -> np.ndarray:
        """How many of each input's running beams, best first, can still change what is returned."""
        options, penalty = self.options, self.options.length_penalty
        last, to_beat = self.scores[inputs, -1], self.scores[inputs, options.num_return_sequences - 1]
        # The stock rule for stopping. It is a guess, unless no beam could do better by growing longer than it assumes.
        longest = options.max_new_tokens if penalty > 0 else length
        assumed = longest if options.early_stopping == "never" else length
        going = totals[:, 0] / assumed**penalty > last
        if options.early_stopping is True:
            going &= last == -np.inf
        needed = np.full(len(inputs), options.num_beams)
        if not options.steering:  # so a total can only fall
            hopeful = (totals / longest**penalty > to_beat[:, None]).sum(1)
            # Under a guessing rule a hopeless beam still counts, since by finishing it can end the search.
            is_exact = assumed == longest and options.early_stopping is not True
            needed = hopeful if is_exact else needed * (hopeful > 0)
        return np.where(to_beat == -np.inf, options.num_beams, needed * going)


def beam_search(stepper: Stepper, prompts: np.ndarray, options: SearchOptions) -> list[Hypothesis]:
    """Each input starts as one row, and leaves the batch when nothing can change its result."""
    inputs, finished = np.arange(len(prompts)), _Finished(len(prompts), options)
    totals = np.zeros((len(prompts), 1), np.float32)  # [inputs, beams], falling
    written, origins = prompts[:, None], np.zeros((len(prompts), 1, 0), np.int64)  # [inputs, beams, tokens]
    logits = stepper.first_logits
    for length in range(1, options.max_new_tokens + 1):
        scores = logits.float()
        scores = _processed(torch.log_softmax(scores, 1, out=scores), written, inputs, length, options)
        so_far = torch.from_numpy(totals[:, :, None]).to(scores.device)
        # Enough that a full set of beams goes on even if every beam's best tokens end it.
        best, places = top_scores(
            scores.unflatten(0, totals.shape), (1 + len(options.eos_token_ids)) * options.num_beams, so_far
        )
        candidates, (beams, tokens) = best.cpu().numpy(), np.divmod(places.cpu().numpy(), scores.shape[1])
        ended = _is_end(tokens, options) | (length == options.max_new_tokens)
        rows, ranks = ended[:, : options.num_beams].nonzero()
        if len(rows):
            owners, last = inputs[rows], beams[rows, ranks]
            texts = np.column_stack([written[rows, last], tokens[rows, ranks]])
            paths = np.column_stack([origins[rows, last], last]) + owners[:, None] * options.num_beams
            merits = candidates[rows, ranks] / length**options.length_penalty
            finished.add(owners, map(Hypothesis, texts, merits.tolist(), paths))
        if length == options.max_new_tokens:
            break

        ranks = ended.argsort(axis=1, kind="stable")[:, : options.num_beams]
        needed = finished.beams_needed(inputs, candidates[np.arange(len(inputs))[:, None], ranks], length)
        if not len(kept := np.flatnonzero(needed)):
            break
        rows, ranks = kept[:, None], ranks[kept, : needed.max()]
        beams, tokens = beams[rows, ranks], tokens[rows, ranks]
        parents = (rows * totals.shape[1] + beams).ravel()
        logits = _advance(stepper, tokens.ravel(), parents, kept if len(kept) < len(inputs) else None)
        written = np.concatenate([written[rows, beams], tokens[:, :, None]], axis=2)
        origins = np.concatenate([origins[rows, beams], beams[:, :, None]], axis=2)
        inputs, totals = inputs[kept], candidates[rows, ranks]
    return [found for own in finished.best for found in own[: options.num_return_sequences]]
