"""The tokenizer of a captioner of text, which follows the stock recipe for sequence-to-sequence models."""

import os
from pathlib import Path
from typing import Any, Self

from tokenizers import Tokenizer, decoders
from transformers import BatchEncoding, PreTrainedTokenizerFast

from hf_textvae_runtime.texts import BROKEN_CHARACTER

from .auto import MODULE
from .checkpoint_code import checkpoint_code
from .losses import IGNORED

SOURCE_FOLDER = "encoder_tokenizer"


def drop_broken_characters(backend: Tokenizer) -> None:
    """A model that writes bytes can stop or stray half way through a character. Such bytes decode to nothing."""
    if backend.decoder is not None and BROKEN_CHARACTER.encode() not in backend.decoder.__getstate__():
        backend.decoder = decoders.Sequence([backend.decoder, decoders.Replace(BROKEN_CHARACTER, "")])


def target_tokens(
    tokenizer: PreTrainedTokenizerFast, texts: list[str], max_length: int | None = None
) -> list[list[int]]:
    """What a captioner is to write: no start token, and an end token. `max_length` counts that too."""
    tokens = PreTrainedTokenizerFast.__call__(tokenizer, texts)["input_ids"]  # BART has a second start, which stays
    return [[*row[1 : max_length or None], tokenizer.eos_token_id] for row in tokens]


class CaptionerTokenizer(PreTrainedTokenizerFast):
    """`text` is the source and `text_target` gives `labels`. Both are padded on the right."""

    source_tokenizer: Any = None  # a pretrained encoder's own, which then reads `text`

    @classmethod
    def like(cls, tokenizer: PreTrainedTokenizerFast, source_tokenizer: PreTrainedTokenizerFast | None = None) -> Self:
        if not isinstance(tokenizer, cls):
            kept = ("model_max_length", "model_input_names", "split_special_tokens", "clean_up_tokenization_spaces")
            tokenizer = cls(
                tokenizer_object=tokenizer.backend_tokenizer,
                padding_side="right",
                extra_special_tokens=tokenizer.extra_special_tokens,
                **tokenizer.special_tokens_map,
                **{name: getattr(tokenizer, name) for name in kept},
            )
        if source_tokenizer is not None:
            tokenizer.source_tokenizer = source_tokenizer
            tokenizer.init_kwargs["has_source_tokenizer"] = True
        return tokenizer

    @classmethod
    def from_pretrained(cls, name: Any, *args: Any, **kwargs: Any) -> Self:
        tokenizer = super().from_pretrained(name, *args, **kwargs)
        if tokenizer.init_kwargs.get("has_source_tokenizer"):
            hub = {key: kwargs[key] for key in ("revision", "cache_dir", "token", "local_files_only") if key in kwargs}
            subfolder = "/".join(filter(None, [kwargs.get("subfolder"), SOURCE_FOLDER]))
            tokenizer.source_tokenizer = PreTrainedTokenizerFast.from_pretrained(name, subfolder=subfolder, **hub)
        return tokenizer

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Any:
        """With its code and its processor's name, since `Trainer` may save it in place of the processor."""
        folder, has_two = Path(save_directory), self.source_tokenizer is not None
        self._processor_class = name = "TwoTokenizerCaptionerProcessor" if has_two else "TextCaptionerProcessor"
        self._auto_map = {"AutoTokenizer": [None, f"{MODULE}.CaptionerTokenizer"], "AutoProcessor": f"{MODULE}.{name}"}
        if has_two:
            self.source_tokenizer.save_pretrained(folder / SOURCE_FOLDER)
        folder.mkdir(parents=True, exist_ok=True)
        code = folder / f"{MODULE}.py"
        if not (code.is_file() and b"class CaptionerTokenizer(" in code.read_bytes()):  # or it is its model's
            code.write_text(checkpoint_code("textvae_captioner"), "utf-8")
        return super().save_pretrained(folder, *args, **kwargs)

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Do nothing: the stock copier of code cannot follow our imports."""

    def __call__(
        self, text: Any = None, text_pair: Any = None, text_target: Any = None, **options: Any
    ) -> BatchEncoding:
        max_target_length = options.pop("max_target_length", None) or options.get("max_length")
        read = self.source_tokenizer or super().__call__
        if text_target is None:
            return read(text, text_pair, **options)
        targets = self._targets(text_target, options | {"max_length": max_target_length}, as_labels=text is not None)
        if text is None:
            return targets
        sources = read(text, text_pair, **options)
        sources["labels"] = targets["input_ids"]
        return sources

    def _targets(self, texts: str | list[str], options: dict[str, Any], as_labels: bool) -> BatchEncoding:
        is_one, max_length, padding = isinstance(texts, str), options["max_length"], options.get("padding", False)
        truncation = options.get("truncation")
        cuts = max_length and not padding if truncation is None else truncation not in (False, "do_not_truncate")
        limit = (max_length or self.model_max_length) if cuts else None
        rows = target_tokens(self, [texts] if isinstance(texts, str) else texts, limit)
        shape = {"padding": padding, "pad_to_multiple_of": options.get("pad_to_multiple_of"), "padding_side": "right"}
        length = max_length if padding == "max_length" else None
        padded = dict(super().pad({"input_ids": rows}, max_length=length, verbose=False, **shape))
        if as_labels:
            padded["input_ids"] = [
                row + [IGNORED] * (len(padded["input_ids"][place]) - len(row)) for place, row in enumerate(rows)
            ]
        if is_one and options.get("return_tensors") is None:
            padded = {name: values[0] for name, values in padded.items()}
        return BatchEncoding(padded, tensor_type=options.get("return_tensors"))

    def pad(self, *args: Any, **kwargs: Any) -> BatchEncoding:
        return (super().pad if self.source_tokenizer is None else self.source_tokenizer.pad)(*args, **kwargs)
