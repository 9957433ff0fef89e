"""What all our models share: how weights start, and how a model is loaded and saved."""

import copy
import os
import threading
import warnings
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers import initialization as init

from .attachments import ATTACHMENT_FILE, Tensors, write_attachments
from .auto import MODULE, auto_map
from .card_files import CARD, checkpoint_file, is_our_card, replacing_model, without_results
from .checkpoint_code import checkpoint_code
from .errors import InputError, PushError
from .folders import CONFIG, finish_interrupted_write
from .hub import push
from .layers import OutputProjection
from .provenance import Provenance, has_same_results, provenance_of_old_checkpoint, weights_digest, weights_digests
from .summary import TrainingSummary

# Transformers patches classes while it loads. Two threads at once leave the patches on, and no weights tied after that.
_ONE_LOAD_AT_A_TIME = threading.RLock()


def is_our_own(definition: Callable[..., Any]) -> bool:
    """Of a class or function, in the package or in a checkpoint's one file of code."""
    return definition.__module__.startswith(__name__.removesuffix("base"))


class NativeModel(PreTrainedModel):
    _supports_sdpa = True
    _no_split_modules = ["Block"]
    hub_origin: dict[str, Any] = {}  # where on the Hub the weights came from, so that a push finds their tokenizer
    attached: dict[str, Tensors] = {}  # the content of the config's `attachments`; replaced, never changed in place
    holds_training_text = False
    task: ClassVar[str]  # the name of the task that trains it
    description: ClassVar[str]  # for messages, such as "a text VAE"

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

    def inner_layers(self) -> list[nn.Module]:
        """Those of its own whose matrices lie between two hidden states, and so suit Muon."""
        return []

    def pretrained_parts(self) -> dict[str, PreTrainedModel]:
        return {}

    @classmethod
    def from_pretrained(cls, name: Any, *args: Any, **kwargs: Any) -> Any:
        """As in Transformers, but only from safetensors, and only weights that belong to the config.

        `ignore_mismatched_sizes=True` loads any others, without the results that the config holds.
        """
        wants_report, is_lenient = kwargs.get("output_loading_info"), kwargs.get("ignore_mismatched_sizes")
        folder = Path(name or "", kwargs.get("subfolder") or "") if name and os.path.isdir(name) else None
        if folder is not None:
            finish_interrupted_write(folder)
        forced = {"use_safetensors": True, "output_loading_info": True, "ignore_mismatched_sizes": True}
        # A subclass may have weights of its own, and is left to the rules of Transformers.
        if not is_our_own(cls):
            forced["ignore_mismatched_sizes"], is_lenient = bool(is_lenient), True
        with _ONE_LOAD_AT_A_TIME:
            model, report = super().from_pretrained(name, *args, **kwargs | forced)
        model.hub_origin = {
            key: kwargs[key]
            for key in ("revision", "subfolder", "cache_dir", "token", "local_files_only")
            if kwargs.get(key)
        }
        if folder is not None:  # so that it is still found after a change of directory
            model.name_or_path = os.path.abspath(name)
        is_whole = not any(report.get(f"{kind}_keys") for kind in ("missing", "unexpected", "mismatched"))
        if not (is_lenient or getattr(model, "peft_config", None)) and (not is_whole or model._weights_changed()):
            raise InputError(
                f"The weights of {name} (model.safetensors) do not match its config.json. Take both from the same "
                "model. If you changed the weights yourself, load them with ignore_mismatched_sizes=True and save."
            )
        files = filter(ATTACHMENT_FILE.fullmatch, model.config.attachments)
        model.attached = {file: found for file in files if (found := model._attachment(file))}
        if not model.config.provenance:
            model._adopt(folder, is_whole)
        return (model, report) if wants_report else model

    def _attachment(self, file: str) -> Tensors | None:
        """The model can do without one that is lost, damaged or out of reach."""
        try:
            return load_file(path) if (path := checkpoint_file(self, file)) else None  # mapped, so it costs nothing yet
        except (OSError, SafetensorError, PushError):
            return None

    def attach(self, file: str, tensors: Tensors) -> None:
        """Once the config names the file. Those that it no longer names are let go."""
        attached = self.attached | {file: tensors}
        self.attached = {name: attached[name] for name in self.config.attachments if name in attached}

    def _adopt(self, folder: Path | None, is_whole: bool) -> None:
        """Give provenance to a checkpoint that was saved without."""
        self.config.provenance = asdict(provenance_of_old_checkpoint(self.config, folder))
        self.vouch_for_weights()
        if not is_whole or (folder is not None and (folder / "training_args.bin").exists()):  # which `Trainer` leaves
            self._drop_results(self._comparable_weights())

    def _comparable_weights(self, state_dict: dict[str, Tensor] | None = None) -> list[Tensor]:
        """Empty if they are quantised, sharded or offloaded, and so cannot be set beside the saved ones."""
        weights = [(state_dict or {}).get(name, weight) for name, weight in self.named_parameters()]
        are_plain = all(type(weight) in (Tensor, nn.Parameter) and not weight.is_meta for weight in weights)
        return weights if are_plain and not getattr(self, "is_quantized", False) else []

    def _weights_changed(self, state_dict: dict[str, Tensor] | None = None) -> bool:
        known, weights = Provenance.of(self.config).weights, self._comparable_weights(state_dict)
        return bool(known and weights) and weights_digest(weights) not in known

    def vouch_for_weights(self, state_dict: dict[str, Tensor] | None = None) -> None:
        """Record that what the config holds belongs to the weights as they are now."""
        with Provenance.editing(self.config) as provenance:
            provenance.weights = weights_digests(self._comparable_weights(state_dict))
            provenance.results = provenance.results or "".join(provenance.weights[:1])

    def drop_stale_results(self, state_dict: dict[str, Tensor] | None = None) -> None:
        """If the weights have changed, forget all that was measured on them or fitted to them. Call before using it."""
        if self._weights_changed(state_dict):
            self._drop_results(self._comparable_weights(state_dict))

    def _drop_results(self, weights: list[Tensor]) -> None:
        summary = TrainingSummary.of(self.config)
        if summary.held_out:
            warnings.warn(
                "The weights have changed since their run measured them, so the verdict, figures, fitted prior, "
                "outlier scale and attributes are dropped. Train on with `init` to renew them.",
                stacklevel=2,
            )
        shared, own = self.config, copy.copy(self.config)  # it may be another model's too, whose results still hold
        for module in self.modules():
            if getattr(module, "config", None) is shared:
                module.config = own
        if self.config.training_summary:
            self.config.training_summary = asdict(summary.facts())
        self.forget_fitted_parts()
        with Provenance.editing(self.config) as provenance:
            provenance.weights = weights_digests(weights)
            provenance.results = "".join(provenance.weights[:1]) + "+"
            provenance.weights_changed = True
            provenance.data_was_counted = provenance.hashes_are_complete = False

    def forget_fitted_parts(self) -> None:
        """Of a model that has any: what was fitted to its weights after they were trained."""

    def resize_token_embeddings(self, *args: Any, **kwargs: Any) -> nn.Embedding:
        """As in Transformers. New rows leave what the model knows as it was, so its results are kept."""
        self.drop_stale_results()
        before = self.get_input_embeddings().num_embeddings
        table = super().resize_token_embeddings(*args, **kwargs)
        self._follow_resized_table(table)
        if table.num_embeddings >= before and self.config.provenance:
            self.vouch_for_weights()
        return table

    def _follow_resized_table(self, table: nn.Embedding) -> None:
        """For a model with another part that shares it."""

    def save_pretrained(
        self,
        save_directory: str | os.PathLike[str],
        is_main_process: bool = True,
        state_dict: dict[str, Tensor] | None = None,
        **kwargs: Any,
    ) -> None:
        """As in Transformers, with the code that runs the model. If it fails, the folder is as it was."""
        if kwargs.get("push_to_hub"):
            raise InputError(
                "Call `push_to_hub`, which sends the tokenizer and card too, and keeps the repository private."
            )
        self.drop_stale_results(state_dict)
        self.vouch_for_weights(state_dict)
        if state_dict is not None:  # it may have been copied before the prior was dropped
            state_dict = state_dict | {name: buffer for name, buffer in self.named_buffers() if name in state_dict}
        self.config.auto_map = auto_map(self.config.model_type)
        folder = Path(save_directory).expanduser()
        if not self.should_save_on_this_rank(is_main_process):
            super().save_pretrained(folder, is_main_process, state_dict, **kwargs)
            return
        with replacing_model(folder, self) as stage:
            super().save_pretrained(stage, is_main_process, state_dict, **kwargs)
            (stage / f"{MODULE}.py").write_text(checkpoint_code(self.config.model_type), "utf-8")
            write_attachments(self.attached, self.config.attachments, stage)
            card = (folder / CARD).read_bytes() if (folder / CARD).is_file() and (folder / CONFIG).is_file() else b""
            if is_our_card(card) and (stage / CONFIG).exists() and not has_same_results(self.config, folder / CONFIG):
                (stage / CARD).write_bytes(without_results(card))

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """Publish weights, code, tokenizer and card in one commit, privately unless `private=False`.

        The tokenizer (or processor) and card come from the checkpoint that was loaded, or from `tokenizer=` and
        `card=`. Also takes `revision`, `tag`, `token`, `commit_message` and `allow_leaks`.
        """
        return push(self, repo_id, **options)

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Do nothing: the stock copier of model code cannot follow our imports."""

    @staticmethod
    def create_masks_for_generate(attention_mask: torch.Tensor | None = None, **_: Any) -> torch.Tensor | None:
        """Keep the padding mask flat under a static cache; the decoder adds causality itself."""
        return attention_mask
