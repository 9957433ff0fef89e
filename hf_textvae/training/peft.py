"""How far each pretrained part is trained: not at all, through LoRA, or whole."""

import warnings
from collections.abc import Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from torch import nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from hf_textvae_options import Hyperparameters, TrainingArguments

from ..modeling.errors import InputError
from ..modeling.text_model import TextModel

if TYPE_CHECKING:
    from peft import PeftModel


def require_peft(args: TrainingArguments) -> None:
    asked = (args.overrides.get(f"{part}_tuning") for part in ("encoder", "decoder"))
    if "lora" in asked and find_spec("peft") is None:
        raise InputError("LoRA needs peft. Run `pip install peft`, or choose frozen or whole.")


class Tuning:
    """Sets which weights learn, and holds the adapters until they are merged."""

    def __init__(self, model: TextModel, hparams: Hyperparameters, frozen: Iterable[nn.Module] = ()) -> None:
        """`frozen` are layers of pretrained parts that stay as they are in any case."""
        spared = {module for layer in frozen for module in layer.modules()}
        self.model = model.requires_grad_(True)
        self._adapted = []
        for name, part in model.pretrained_parts().items():
            tuning = getattr(hparams, f"{name}_tuning", "frozen")  # a sentence encoder has no such option
            part.requires_grad_(tuning == "whole")
            if tuning == "attention":
                train_only_attention(part)
            if tuning == "lora":
                self._adapted.append(_with_lora(part, hparams.lora_rank, spared))
            if name == "encoder":
                model.config.frozen_encoder = tuning == "frozen"
        for module in spared:
            module.requires_grad_(False)

    def finish(self) -> None:
        """Leave a plain model, which needs no peft."""
        while self._adapted:
            with warnings.catch_warnings():
                warnings.filterwarnings(
                    "ignore", "Input and output embeddings are no longer tied"
                )  # Flan-T5's never were
                self._adapted.pop().merge_and_unload()
        if "encoder" in self.model.pretrained_parts():
            self.model.config.frozen_encoder = True


def train_only_attention(part: PreTrainedModel) -> None:
    """With the norms and biases, which cost nothing."""
    for weight in part.parameters():
        weight.requires_grad_(weight.ndim == 1)
    if not (layers := [module for module in part.modules() if type(module).__name__.endswith("Attention")]):
        raise InputError(f"A {part.config.model_type} model has no attention to tune. Choose lora or whole.")
    for layer in layers:
        layer.requires_grad_(True)


def _with_lora(part: PreTrainedModel, rank: int, spared: set[nn.Module]) -> PeftModel:
    inner = set(part.base_model.modules()) - spared  # without the head

    def named(*kinds: type) -> list[str]:
        found = (name for name, module in part.named_modules() if isinstance(module, kinds) and module in inner)
        return [name for name in found if not name.startswith("pooler")]

    targets = named(nn.Linear, Conv1D) or named(nn.Conv2d)
    from peft import LoraConfig, get_peft_model  # an optional extra

    config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets, fan_in_fan_out=bool(named(Conv1D)))
    return get_peft_model(part, config)
