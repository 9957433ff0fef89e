"""The decoder on its own."""

from ...evaluation.language import LanguageModelEvaluator
from ...inference.decoding import generator_for, sample_texts
from ...modeling.composite import PretrainedLanguageModel
from ...modeling.configuration import DecoderConfig
from ...modeling.decoder import DecoderForCausalLM
from ...modeling.pretrained import ROLES
from ...modeling.text_model import CausalLM, TextModel
from .. import defaults
from ..dataset import Split
from .text import TextTask


class LanguageModelTask(TextTask):
    model_class = CausalLM
    evaluator = LanguageModelEvaluator
    shapes = [defaults.Shape(*size) for size in defaults.LM_SIZES]
    little_data_options = f"`decoder='{ROLES['decoder'][1]}'`"

    def tuning_of(self, part: str) -> str:
        """There is nothing else to train."""
        return str(self.args.overrides.get(f"{part}_tuning", "whole"))

    def new_model(self) -> TextModel:
        decoder = self.part_config("decoder")
        if isinstance(decoder, str):
            return PretrainedLanguageModel.from_decoder_pretrained(decoder)
        return DecoderForCausalLM(DecoderConfig(**decoder))

    def show(self, one: Split, max_new_tokens: int, seed: int) -> tuple[str, ...]:
        options = {"max_new_tokens": max_new_tokens, "generator": generator_for(seed)}
        return (f"sample: {sample_texts(self.model, self.tokenizer, 1, options)[0]}",)
