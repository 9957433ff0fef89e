"""The `textvae-caption` pipeline: an image or a text in, text out."""

import math
from collections.abc import Iterator
from typing import Any

from transformers import AutoModelForSeq2SeqLM
from transformers.pipelines import PIPELINE_REGISTRY
from transformers.pipelines.base import ChunkPipeline

from ..modeling.processing import source_tokenizer_of
from .decoding import Candidate, to_texts
from .inputs import as_sources
from .paragraphs import paragraph_for


class CaptionPipeline(ChunkPipeline):
    """Each input gives a list of `{"generated_text": ...}`, with a `score` under beam search.

    Keyword arguments go to `generate`. A chunk is a whole input, or for a translator of sentences one of those.
    """

    _pipeline_calls_generate = True
    _load_processor = True
    _load_tokenizer = True
    _load_image_processor = False
    _load_feature_extractor = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.image_processor = getattr(self.processor, "image_processor", None)  # the stock batching looks for it here
        self.tokenizer = source_tokenizer_of(self.processor)  # and pads the sources as this would

    def _sanitize_parameters(self, generate_kwargs: dict[str, Any] | None = None, **options: Any) -> tuple[Any, ...]:
        return {}, {**(generate_kwargs or {}), **options}, {}

    def preprocess(self, source: Any) -> Iterator[dict[str, Any]]:
        paragraph = paragraph_for(self.model.config, as_sources(self.model, [source])[0])
        for number, sentence in enumerate(paragraph.sentences, 1):
            yield dict(self.processor([sentence]), paragraph=paragraph, is_last=number == len(paragraph.sentences))

    def _forward(self, inputs: dict[str, Any], **options: Any) -> dict[str, Any]:
        results = {name: inputs.pop(name) for name in ("paragraph", "is_last")}
        options = self._prepare_generate_kwargs(options)
        beams = options.get("num_beams") or self.model.generation_config.num_beams or 1
        output = self.model.generate(**inputs, **options, return_dict_in_generate=True, with_scores=beams > 1)
        rows = len(inputs[self.model.main_input_name])
        # The pipeline splits a batch along the first axis, so that axis must count inputs.
        results = {"sequences": output.sequences.unflatten(0, (rows, -1))} | results
        return results | ({"scores": output.sequences_scores.view(rows, -1)} if beams > 1 else {})

    def postprocess(self, chunks: list[dict[str, Any]]) -> list[dict[str, Any]]:
        has_scores, sentences = "scores" in chunks[0], []
        for chunk in chunks:
            texts = to_texts(self.processor.tokenizer, chunk["sequences"][0])
            scores = chunk["scores"][0].tolist() if has_scores else [math.nan] * len(texts)
            sentences.append(list(map(Candidate, texts, scores, strict=True)))
        return [
            {"generated_text": one.text} | ({"score": one.score} if has_scores else {})
            for one in chunks[0]["paragraph"].candidates(sentences)
        ]


def register_pipeline() -> None:
    PIPELINE_REGISTRY.register_pipeline(
        "textvae-caption", CaptionPipeline, pt_model=AutoModelForSeq2SeqLM, type="multimodal"
    )
