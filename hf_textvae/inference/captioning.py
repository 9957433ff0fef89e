"""Writing a captioner's texts from its sources."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_textvae_runtime import consensus
from hf_textvae_runtime.batching import source_groups
from hf_textvae_runtime.candidates import best_candidates, prefix_tokens, write_paragraphs
from hf_textvae_runtime.paragraphs import paragraph_for

from ..data.dataset import Examples, Sources, TokenRows
from ..modeling.processing import Processor, tokenizer_of
from ..modeling.source_conditioned import SourceConditionedModel
from ..progress import Progress
from .banned_words import BannedWordsProcessor
from .confidence import ConfidenceScale, confidences, read_pairs
from .consensus import consensus_of
from .decoding import Candidate, to_texts
from .features import prepare_images
from .inputs import tokenized, tokenized_sources


def source_batches(
    model: SourceConditionedModel, sources: Sources, beams: int
) -> Iterator[tuple[np.ndarray, dict[str, Tensor]]]:
    """Rows of like length, and their arguments for `generate`."""
    with Progress("Writing", len(sources)) as progress:
        for rows in source_groups(sources.lengths, beams):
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
    prompts = {name: part for name, part in inputs.items() if name.startswith("decoder_")}
    source, pooled = model.encode_and_pool({name: part for name, part in inputs.items() if name not in prompts})

    def generate(options: dict[str, Any]) -> tuple[list[str], np.ndarray | None]:
        has_scores = options["num_beams"] > 1
        output = model.generate(
            encoder_outputs=source, **prompts, **options, return_dict_in_generate=True, with_scores=has_scores
        )
        return to_texts(processor, output.sequences), output.sequences_scores.cpu().numpy() if has_scores else None

    return best_candidates(generate, options, pooled.numpy(), lambda: consensus_of(model))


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
        return write_paragraphs(paragraphs, self.prefix, self._write)

    def _write(self, items: list[Any], prefix: str) -> list[list[Candidate]]:
        model, options, prompt = self.model, dict(self.options), self._prompt(prefix)
        if self.banned_words:
            tokenizer = tokenizer_of(self.processor).backend_tokenizer
            banned = BannedWordsProcessor(self.banned_words, tokenizer, options["num_beams"], options["do_sample"])
            options["logits_processor"] = [banned]
        if prompt is not None:
            wanted = options.get("max_new_tokens") or model.generation_config.max_new_tokens or model.max_length
            options["max_new_tokens"] = int(max(min(wanted, model.backend.max_new_tokens - prompt.shape[1]), 1))
        sources = prepare_sources(model, self.processor, items)
        found = decode_sources(model, self.processor, sources, options, prompt)
        return self._rated(found, sources) if self.with_confidence else found

    def _prompt(self, prefix: str) -> Tensor | None:
        if not prefix:
            return None

        def tokens_of(texts: list[str]) -> np.ndarray:
            return tokenized(self.model, self.processor, texts).padded(np.arange(len(texts))).numpy()

        return torch.from_numpy(prefix_tokens(prefix, tokens_of, tokenizer_of(self.processor).backend_tokenizer))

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
