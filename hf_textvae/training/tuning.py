"""How far each pretrained part is trained: not at all, through LoRA, or whole."""

from importlib.util import find_spec
from typing import Any

from torch import nn
from transformers.pytorch_utils import Conv1D

from ..modeling.errors import InputError
from .settings import Hyperparameters, Settings


def require_peft(settings: Settings) -> None:
    asked = (settings.overrides.get(f"{part}_tuning") for part in ("encoder", "decoder"))
    if "lora" in asked and find_spec("peft") is None:
        raise InputError("LoRA needs peft. Run `pip install peft`, or choose frozen or whole.")


class Tuning:
    """Sets which weights learn, and holds the adapters until they are merged."""

    def __init__(self, model: Any, chosen: Hyperparameters) -> None:
        self.model = model.requires_grad_(True)
        self._adapted = []
        for name, part in pretrained_parts(model).items():
            manner = getattr(chosen, f"{name}_tuning")
            part.requires_grad_(manner == "whole")
            if manner == "lora":
                self._adapted.append(_with_lora(part, chosen.lora_rank))
            if name == "encoder":
                model.config.frozen_encoder = manner == "frozen"

    def finish(self) -> None:
        """Leave a plain model, which needs no peft."""
        while self._adapted:
            self._adapted.pop().merge_and_unload()
        if "encoder" in pretrained_parts(self.model):
            self.model.config.frozen_encoder = True


def pretrained_parts(model: Any) -> dict[str, Any]:
    return model.pretrained_parts() if hasattr(model, "pretrained_parts") else {}


def _with_lora(part: Any, rank: int) -> Any:
    from peft import LoraConfig, get_peft_model

    inner = set(part.base_model.modules())  # without the head

    def named(*kinds: type) -> list[str]:
        found = (name for name, module in part.named_modules() if isinstance(module, kinds) and module in inner)
        return [name for name in found if not name.startswith("pooler")]

    targets = named(nn.Linear, Conv1D) or named(nn.Conv2d)
    config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets, fan_in_fan_out=bool(named(Conv1D)))
    return get_peft_model(part, config)
