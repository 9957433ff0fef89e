"""The `textvae-caption` pipeline: an image or a text in, text out."""

import math
from collections.abc import Iterator
from typing import Any

from transformers import AutoModelForSeq2SeqLM
from transformers.pipelines import PIPELINE_REGISTRY
from transformers.pipelines.base import ChunkPipeline

from hf_textvae_runtime.paragraphs import paragraph_for

from ..modeling.processing import source_tokenizer_of
from ..modeling.search_options import changed_options
from .captioning import decode_batch, usual_beams
from .inputs import as_sources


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
        options = changed_options(options.pop("generation_config", None)) | options
        options.pop("transformers_version", None)
        options.setdefault("num_beams", 1 if options.get("do_sample") else usual_beams(self.model))
        found = decode_batch(self.model, self.processor, inputs, options)
        # The pipeline takes a batch apart, and hands on anything else whole.
        return {"candidates": found if isinstance(results["is_last"], list) else found[0]} | results

    def postprocess(self, chunks: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [
            {"generated_text": one.text} | ({} if math.isnan(one.score) else {"score": one.score})
            for one in chunks[0]["paragraph"].candidates([chunk["candidates"] for chunk in chunks])
        ]


def register_pipeline() -> None:
    PIPELINE_REGISTRY.register_pipeline(
        "textvae-caption", CaptionPipeline, pt_model=AutoModelForSeq2SeqLM, type="multimodal"
    )
