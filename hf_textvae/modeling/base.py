"""What all our models share: how weights start, and how a model is saved."""

import os
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedModel
from transformers import initialization as init

from .errors import InputError
from .hub import push
from .layers import OutputProjection
from .portable import MODULE, auto_map, portable_source


class NativeModel(PreTrainedModel):
    _supports_sdpa = True
    _no_split_modules = ["Block"]
    hub_origin: dict[str, Any] = {}  # where on the Hub the weights came from, so that a push finds their tokenizer

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, OutputProjection):
            init.zeros_(module.weight)
        elif isinstance(module, nn.Linear | nn.Conv2d):
            init.normal_(module.weight, std=0.6 * module.weight[0].numel() ** -0.5)
            if module.bias is not None:
                init.zeros_(module.bias)
        elif isinstance(module, nn.RNNBase):
            for name, weight in module.named_parameters():
                if name.startswith("bias"):
                    init.zeros_(weight)
                else:
                    init.normal_(weight, std=0.6 * weight.shape[1] ** -0.5)
        elif isinstance(module, nn.Embedding):
            init.normal_(module.weight, std=0.3 * module.embedding_dim**-0.5)
        else:
            super()._init_weights(module)

    @classmethod
    def from_pretrained(cls, name: Any, *args: Any, **kwargs: Any) -> Any:
        """As in Transformers, but only from safetensors: nothing is unpickled."""
        loaded = super().from_pretrained(name, *args, **kwargs | {"use_safetensors": True})
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        model.hub_origin = {
            key: kwargs[key] for key in ("revision", "subfolder", "cache_dir", "token") if kwargs.get(key)
        }
        if name and os.path.isdir(name):  # so that it is still found after a change of directory
            model.name_or_path = os.path.abspath(name)
        return loaded

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """As in Transformers, with the code that runs the model."""
        if kwargs.get("push_to_hub"):
            raise InputError(
                "Call `push_to_hub`, which sends the tokenizer and card too, and keeps the repository private."
            )
        self.config.auto_map = auto_map(self.config.model_type)
        super().save_pretrained(save_directory, *args, **kwargs)
        Path(save_directory, f"{MODULE}.py").write_text(portable_source(), "utf-8")

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """Publish weights, code, tokenizer and card in one commit, privately unless `private=False`.

        The tokenizer (or processor) and card come from the checkpoint that was loaded, or from `tokenizer=` and
        `card=`. Also takes `revision`, `tag`, `token` and `commit_message`.
        """
        return push(self, repo_id, **options)

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Do nothing: the stock copier of model code cannot follow our imports."""

    @staticmethod
    def create_masks_for_generate(attention_mask: torch.Tensor | None = None, **_: Any) -> torch.Tensor | None:
        """Keep the padding mask flat under a static cache; the decoder adds causality itself."""
        return attention_mask
