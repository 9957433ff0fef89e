"""Writing a captioner's texts from its sources."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.batching import length_groups
from ..data.dataset import Examples, Sources, TokenRows, chunked
from ..modeling.errors import BadItem, InputError
from ..modeling.processing import Processor, tokenizer_of
from ..modeling.source_conditioned import SourceConditionedModel
from ..progress import Progress
from . import consensus
from .banned_words import BannedWords
from .confidence import ConfidenceScale, confidences, read_pairs
from .decoding import ROWS_AT_ONCE, Candidate, to_texts
from .features import prepare_images
from .inputs import tokenized, tokenized_sources
from .paragraphs import Paragraph, paragraph_for

SOURCE_TOKENS_AT_ONCE = 4096
SAMPLED_FROM = 50  # the best tokens; Transformers' default


def source_batches(
    model: SourceConditionedModel, sources: Sources, beams: int
) -> Iterator[tuple[np.ndarray, dict[str, Tensor]]]:
    """Rows of like length, and their arguments for `generate`."""
    with Progress("Writing", len(sources)) as progress:
        for group in length_groups(sources.lengths, SOURCE_TOKENS_AT_ONCE):
            for rows in map(np.array, chunked(group, max(ROWS_AT_ONCE // beams, 1))):
                yield rows, {name: part.to(model.device) for name, part in sources.inputs(rows).items()}
                progress.advance(len(rows))


def decode_sources(
    model: SourceConditionedModel,
    processor: Processor,
    sources: Sources,
    options: dict[str, Any],
    prompt: Tensor | None = None,
) -> list[list[Candidate]]:
    """The candidates for each source, in order. Only beam search gives scores. Each text starts with `prompt`."""
    found: dict[int, list[Candidate]] = {}
    rows_each = max(options.get("num_return_sequences", 1), options["num_beams"])
    for rows, inputs in source_batches(model, sources, rows_each):
        if prompt is not None:
            inputs["decoder_input_ids"] = prompt.to(model.device).expand(len(rows), -1)
        found |= zip(rows, decode_batch(model, processor, inputs, options), strict=True)
    return [found[row] for row in range(len(sources))]


def usual_beams(model: SourceConditionedModel) -> int:
    return consensus.BEAMS if model.config.consensus else model.generation_config.num_beams or 1


@torch.no_grad()
def decode_batch(
    model: SourceConditionedModel, processor: Processor, inputs: dict[str, Tensor], options: dict[str, Any]
) -> list[list[Candidate]]:
    """`options` must state `num_beams`."""
    returned, beams = options.get("num_return_sequences", 1), options["num_beams"]
    ranker = consensus.Consensus.of(model) if beams > 1 and not options.get("do_sample") else None
    if ranker is not None:
        # The agreement was weighed against a plain mean, and sees to the length itself.
        options = {"length_penalty": 1.0} | options | {"num_return_sequences": max(beams, returned)}
    prompts = {name: part for name, part in inputs.items() if name.startswith("decoder_")}
    source, pooled = model.encode_and_pool({name: part for name, part in inputs.items() if name not in prompts})
    output = model.generate(
        encoder_outputs=source, **prompts, **options, return_dict_in_generate=True, with_scores=beams > 1
    )
    texts = np.array(to_texts(processor, output.sequences), object).reshape(len(pooled), -1)
    scores = output.sequences_scores.cpu().numpy().reshape(texts.shape) if beams > 1 else np.full(texts.shape, np.nan)
    if ranker is not None:
        scores = scores + consensus.WEIGHT * ranker.agreement(pooled.sum(1), texts.ravel().tolist())
        best = np.argsort(-scores, kind="stable")[:, :returned]
        texts, scores = np.take_along_axis(texts, best, 1), np.take_along_axis(scores, best, 1)
    return [list(map(Candidate, *own, strict=True)) for own in zip(texts, scores.tolist(), strict=True)]


def prepare_sources(model: SourceConditionedModel, processor: Processor, items: list[Any]) -> Sources:
    return (prepare_images if model.config.reads_images else tokenized_sources)(model, processor, items)


def written_pairs(model: SourceConditionedModel, processor: Processor, texts: list[str], sources: Sources) -> Examples:
    """Of the model's own texts, which may come to more tokens than it wrote them in."""
    rows = TokenRows.encode(texts, tokenizer_of(processor))
    return Examples(replace(rows, lengths=rows.lengths.clip(max=model.max_length)), sources)


@dataclass
class Writer:
    """A captioner, and how it is to write."""

    model: SourceConditionedModel
    processor: Processor
    options: dict[str, Any]  # of `generate`
    prefix: str = ""
    banned_words: Sequence[str] = ()
    with_confidence: bool = False
    by_sentence: bool | None = None

    def write(self, items: list[Any]) -> list[list[Candidate]]:
        """The candidates for each image or text."""
        if self.with_confidence:
            ConfidenceScale.of(self.model)  # fails before the work
        paragraphs = [paragraph_for(self.model.config, item, self.by_sentence) for item in items]
        return list(map(Paragraph.candidates, paragraphs, self._write_sentences(paragraphs), strict=True))

    def _write_sentences(self, paragraphs: list[Paragraph]) -> list[list[list[Candidate]]]:
        sentences = [sentence for paragraph in paragraphs for sentence in paragraph.sentences]
        owners = np.array([number for number, paragraph in enumerate(paragraphs) for _ in paragraph.sentences])
        has_prefix = (np.diff(owners, prepend=-1) > 0) & bool(self.prefix)
        found: dict[int, list[Candidate]] = {}
        for prefix, rows in ((self.prefix, np.flatnonzero(has_prefix)), ("", np.flatnonzero(~has_prefix))):
            try:
                found |= zip(rows, self._write([sentences[row] for row in rows], prefix), strict=True)
            except BadItem as error:
                raise BadItem(int(owners[rows[error.position]]), error.problem) from error
        in_order = (found[row] for row in range(len(sentences)))
        return [list(islice(in_order, len(paragraph.sentences))) for paragraph in paragraphs]

    def _write(self, items: list[Any], prefix: str) -> list[list[Candidate]]:
        if not items:
            return []
        model, options, prompt = self.model, dict(self.options), self._prompt(prefix)
        if self.banned_words:
            choices = SAMPLED_FROM if options["do_sample"] else 2 * options["num_beams"]
            options["logits_processor"] = [
                BannedWords(self.banned_words, tokenizer_of(self.processor).backend_tokenizer, choices)
            ]
        if prompt is not None:
            wanted = options.get("max_new_tokens") or model.generation_config.max_new_tokens or model.max_length
            options["max_new_tokens"] = int(max(min(wanted, model.backend.max_new_tokens - prompt.shape[1]), 1))
        sources = prepare_sources(model, self.processor, items)
        found = decode_sources(model, self.processor, sources, options, prompt)
        return self._rated(found, sources) if self.with_confidence else found

    def _prompt(self, prefix: str) -> Tensor | None:
        if not prefix:
            return None
        try:
            tokens = tokenized(self.model, self.processor, [prefix]).padded(np.zeros(1, int))
        except BadItem as error:
            raise InputError(f"`prefix` {error.problem}") from error
        if "".join(to_texts(self.processor, tokens)[0].split()) != "".join(prefix.split()):
            raise InputError(f"This model has no tokens for part of the prefix {prefix[:60]!r}. Give another.")
        return tokens

    def _rated(self, found: list[list[Candidate]], sources: Sources) -> list[list[Candidate]]:
        texts = [one.text for one in chain(*found)]
        repeated = sources.select(np.arange(len(found)).repeat(len(found[0])))
        reading = read_pairs(self.model, written_pairs(self.model, self.processor, texts, repeated))
        rated = zip(*confidences(self.model, reading), strict=True)
        return [
            [
                replace(one, confidence=float(confidence), unfamiliar=bool(unfamiliar))
                for one, (confidence, unfamiliar) in zip(own, rated, strict=False)
            ]
            for own in found
        ]
