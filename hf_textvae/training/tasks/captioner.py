"""The decoder, conditioned on an image or on another text."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from transformers import GenerationConfig, PreTrainedTokenizerFast

from hf_textvae_options import Hyperparameters

from ...data.dataset import Examples
from ...data.holdout import sample_rows
from ...evaluation.captions import CaptionEvaluator, source_gain
from ...evaluation.verdict import COLLAPSED_GAIN
from ...inference.captioning import decode_sources
from ...inference.features import image_sources
from ...inference.paragraphs import sentence_openers, translates_sentences
from ...inference.scoring import sequence_losses
from ...modeling.captioner import CaptionerModel
from ...modeling.configuration import PixelEncoderConfig
from ...modeling.processing import Processor, TextCaptionerProcessor, TwoTokenizerCaptionerProcessor
from ...modeling.source_conditioned import SourceConditionedModel
from ...progress import say
from .. import defaults, image_encoders, search_tuning
from ..caption_finishing import finish_captioner
from ..checkpoint import TrainerState
from ..dataset import Split
from ..model_init import StartingPoint, config_fields, from_parts
from ..seq2seq_init import DEFAULT_SEQ2SEQ
from .base import FinishingStep
from .text import TextTask

SAMPLED_PAIRS = 20_000
READING_SHARE = 0.4  # of the finishing time; an encoder alone is several times quicker than training
MAX_TUNING_SOURCES = 500
MAX_USUAL_SOURCES = 2000


class CaptionTask(TextTask):
    model: SourceConditionedModel
    features = ("encoder", "bridge")
    reads_sources = True
    model_class = SourceConditionedModel
    evaluator = CaptionEvaluator
    shapes = [defaults.Shape(*size, defaults.CROSS_ATTENTION_COST) for size in defaults.CAPTION_SIZES]
    little_data_options = f"`init='{DEFAULT_SEQ2SEQ}'`"
    evaluated_share = 0.15
    tuning_share = 0.15  # of the finishing time, for the settings of its search

    def starting_point(self) -> StartingPoint:
        train, encoder = self.dataset.train, self.args.encoder
        if train.table.has_images and not encoder:
            images = len(np.unique(train.groups))
            encoder = image_encoders.default_for(images) if self.dataset.run_format >= 3 else image_encoders.FOR_MANY
        return from_parts(train, replace(self.args, encoder=encoder), self.new_processor)

    def new_processor(
        self, tokenizer: PreTrainedTokenizerFast, encoder_tokenizer: PreTrainedTokenizerFast | None
    ) -> Processor:
        if encoder_tokenizer is None:
            return TextCaptionerProcessor(tokenizer)
        return TwoTokenizerCaptionerProcessor(tokenizer, encoder_tokenizer)

    def positions_per_token(self) -> dict[str, float]:
        examples, given = self.dataset.train.examples, self.args.overrides
        cells = 1 + given.get("grid_size", Hyperparameters.grid_size) ** 2
        share = float(
            (cells if examples.sources is None else examples.sources.lengths.mean()) / examples.texts.lengths.mean()
        )
        return {"encoder": share, "decoder": 1 + share * (given.get("bridge", Hyperparameters.bridge) == "attention")}

    def encoded_tokens(self) -> int:
        sources = self.dataset.train.examples.sources
        return 0 if sources is None else int(sources.lengths.sum())

    def preferred(self) -> dict[str, Any]:
        return (
            defaults.TO_ADAPT_TO_TEXT_PAIRS if self.size.source_tokens and self.tuning_of("decoder") == "lora" else {}
        )

    def regularisation(self, plan: defaults.Plan, given: dict[str, Any]) -> dict[str, Any]:
        return defaults.for_captions(plan, given)

    def new_model(self) -> SourceConditionedModel:
        encoder = self.start.encoder or PixelEncoderConfig() if self.start.has_images else self.part_config("encoder")
        own = config_fields(self.hparams, self.features)
        return CaptionerModel.from_encoder_decoder_pretrained(encoder, self.part_config("decoder"), **own)

    def generation_config(self) -> GenerationConfig:
        config = super().generation_config()
        config.update(
            decoder_start_token_id=self.tokenizer.bos_token_id,
            do_sample=False,
            temperature=None,
            top_k=None,
            num_beams=5,
        )
        return config

    def store_features(self) -> None:
        if not self.start.has_images:
            return super().store_features()
        train, held_out = self.dataset.train, self.dataset.held_out
        paths = [*train.values("source"), *held_out.values("source")]
        images = image_sources(self.model, self.start.processor, paths, self.args.cache_dir, self.budget.allow_for)
        train.examples.sources = images.select(np.arange(len(train.rows)))
        held_out.examples.sources = images.select(np.arange(len(train.rows), len(paths)))

    def collapse_warning(self, few: Split, state: TrainerState) -> str | None:
        owners = np.unique(few.groups, return_inverse=True)[1]
        gain = source_gain(self.model, few.examples, owners, sequence_losses(self.model, few.examples), 0).mean()
        advice = "check that the texts match their sources"
        return (
            f"Swapping sources between texts costs only {gain:.1f} nats; {advice}." if gain < COLLAPSED_GAIN else None
        )

    def write(self, one: Examples, options: dict[str, Any]) -> str:
        assert one.sources is not None
        return decode_sources(self.model, self.tokenizer, one.sources, options)[0][0].text

    def end_training(self, state: TrainerState) -> None:
        super().end_training(state)
        config, train = self.model.config, self.dataset.train
        if not self.start.has_images:
            sources = train.sample("source", SAMPLED_PAIRS)
            config.by_sentence = translates_sentences(sources, train.sample("text", SAMPLED_PAIRS))
            config.sentence_openers = sentence_openers(sources) if config.by_sentence else None
            if config.by_sentence:
                say("These pairs are single sentences, so it will take a longer text sentence by sentence.")
        texts = train.examples.texts
        tokens = [texts.padded(row[None])[0].tolist() for row in sample_rows(len(texts), 2000)]
        # A translation must repeat whatever its source does.
        self.blocked = 0 if config.by_sentence else search_tuning.usual_blocking(tokens, self.start.has_images)
        self.model.generation_config.no_repeat_ngram_size = self.blocked

    def fitting_steps(self) -> Iterator[FinishingStep]:
        yield "fitting its search and its confidence", self._fit_search_and_confidence

    def _fit_search_and_confidence(self) -> None:
        tokens, dataset = self.allowance(), self.dataset
        readable = math.inf if self.model.config.encoder_is_frozen else READING_SHARE * tokens  # it has read them all
        known = dataset.train.sources_with_texts(readable, MAX_USUAL_SOURCES)
        held_out = dataset.held_out.sources_with_texts(self.tuning_share * tokens, MAX_TUNING_SOURCES)
        finish_captioner(self.model, self.tokenizer, known, held_out, self.blocked)
