"""The `textvae-caption` pipeline: an image or a text in, text out."""

from typing import Any

from transformers import AutoModelForSeq2SeqLM, Pipeline
from transformers.pipelines import PIPELINE_REGISTRY

from ..modeling.processing import source_tokenizer_of
from .decoding import to_texts
from .inputs import as_sources


class CaptionPipeline(Pipeline):
    """Each input gives a list of `{"generated_text": ...}`, with a `score` under beam search.

    Keyword arguments go to `generate`.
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

    def preprocess(self, source: Any) -> dict[str, Any]:
        return dict(self.processor(as_sources(self.model, [source])))

    def _forward(self, inputs: dict[str, Any], **options: Any) -> dict[str, Any]:
        options = self._prepare_generate_kwargs(options)
        beams = options.get("num_beams") or self.model.generation_config.num_beams or 1
        output = self.model.generate(**inputs, **options, return_dict_in_generate=True, with_scores=beams > 1)
        rows = len(inputs[self.model.main_input_name])
        # The pipeline splits a batch along the first axis, so that axis must count inputs.
        results = {"sequences": output.sequences.unflatten(0, (rows, -1))}
        return results | ({"scores": output.sequences_scores.view(rows, -1)} if beams > 1 else {})

    def postprocess(self, outputs: dict[str, Any]) -> list[dict[str, Any]]:
        texts = to_texts(self.processor.tokenizer, outputs["sequences"][0])
        if "scores" not in outputs:
            return [{"generated_text": text} for text in texts]
        return [
            {"generated_text": text, "score": score}
            for text, score in zip(texts, outputs["scores"][0].tolist(), strict=True)
        ]


def register_pipeline() -> None:
    PIPELINE_REGISTRY.register_pipeline(
        "textvae-caption", CaptionPipeline, pt_model=AutoModelForSeq2SeqLM, type="multimodal"
    )
