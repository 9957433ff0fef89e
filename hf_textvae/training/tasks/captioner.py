"""The decoder, conditioned on an image or on another text."""

from typing import Any

import numpy as np
from transformers import GenerationConfig, PreTrainedTokenizerFast

from hf_textvae_options import Hyperparameters

from ...data.dataset import Examples
from ...evaluation.captions import CaptionEvaluator, source_gain
from ...evaluation.verdict import COLLAPSED_GAIN
from ...inference.decoding import decode_sources
from ...inference.features import image_sources
from ...inference.scoring import sequence_losses
from ...modeling.captioner import CaptionerModel
from ...modeling.configuration import PixelEncoderConfig
from ...modeling.pretrained import ROLES
from ...modeling.processing import Processor, TextCaptionerProcessor, TwoTokenizerCaptionerProcessor
from .. import defaults
from ..checkpoint import TrainerState
from ..dataset import Split
from ..model_init import config_fields
from .text import TextTask


class CaptionTask(TextTask):
    model: CaptionerModel
    features = ("encoder", "bridge")
    reads_sources = True
    model_class = CaptionerModel
    evaluator = CaptionEvaluator
    shapes = [defaults.Shape(*size, defaults.CROSS_ATTENTION_COST) for size in defaults.CAPTION_SIZES]
    little_data_options = f"`decoder='{ROLES['decoder'][1]}'` `decoder_tuning='lora'`"
    evaluated_share = 0.15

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

    def new_model(self) -> CaptionerModel:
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
