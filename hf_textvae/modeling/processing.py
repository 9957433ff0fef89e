"""Processors, for the models that read more than the decoder's tokens."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import BatchFeature, PreTrainedTokenizerFast, ProcessorMixin

from hf_textvae_runtime.pictures import open_picture

from .auto import MODULE
from .errors import InputError
from .losses import IGNORED
from .tokenization import CaptionerTokenizer, target_tokens

Processor: TypeAlias = PreTrainedTokenizerFast | ProcessorMixin  # the tokenizer, if a model reads nothing else

LENGTH_OPTIONS = ("truncation", "max_length", "max_target_length")


class _PortableProcessor(ProcessorMixin):
    """Points to the code that the model writes on saving, and has what collators and pipelines ask of a tokenizer."""

    padding_side = "right"  # BERT's positions depend on it

    @property
    def pad_token_id(self) -> int:
        return int(self.tokenizer.pad_token_id)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"auto_map": {"AutoProcessor": f"{MODULE}.{type(self).__name__}"}}

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Do nothing: the stock copier of code cannot follow our imports."""


class CaptionerProcessor(_PortableProcessor):
    """For a captioner of images. Training and inference both prepare pixels here."""

    def __init__(self, image_processor: Any, tokenizer: PreTrainedTokenizerFast, **kwargs: Any) -> None:
        super().__init__(image_processor, tokenizer, **kwargs)

    def pixel_values(self, images: Sequence[Any]) -> Tensor:
        side = self.image_processor.size["height"]
        # One at a time, so that only one full-size photograph is ever in memory.
        return torch.cat(
            [self.image_processor(open_picture(image, side), return_tensors="pt")["pixel_values"] for image in images]
        )

    def __call__(
        self,
        images: Any = None,
        text: str | list[str] | None = None,
        text_target: str | list[str] | None = None,
        return_tensors: str | None = "pt",
        padding: bool = True,
        **unknown: Any,
    ) -> BatchFeature:
        """`images` are paths or PIL images. `text` starts each caption; `text_target` gives `labels`."""
        _refuse(unknown)
        if images is None:
            raise InputError("This model reads images, not text. Give it `images`: paths or PIL images.")
        images = _as_list(images)
        fields = {"pixel_values": self.pixel_values(images)}
        if text is not None:
            prompts = [text] * len(images) if isinstance(text, str) else text
            tokens = self.tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt")
            fields |= {"decoder_input_ids": tokens["input_ids"], "decoder_attention_mask": tokens["attention_mask"]}
        if text_target is not None:
            rows = [torch.tensor(row) for row in target_tokens(self.tokenizer, _as_list(text_target))]
            fields["labels"] = pad_sequence(rows, batch_first=True, padding_value=IGNORED)
        return BatchFeature(fields, tensor_type=return_tensors)

    def pad(self, rows: list[dict[str, Any]], return_tensors: str | None = "pt", **_: Any) -> BatchFeature:
        """Pictures are all of one size, so they are only stacked."""
        pixels = torch.stack([torch.as_tensor(row["pixel_values"]) for row in rows])
        return BatchFeature({"pixel_values": pixels}, tensor_type=return_tensors)


class TextCaptionerProcessor(_PortableProcessor):
    """For a captioner of text: a translator or summariser."""

    def __init__(self, tokenizer: PreTrainedTokenizerFast, **kwargs: Any) -> None:
        super().__init__(CaptionerTokenizer.like(tokenizer), **kwargs)

    def __call__(
        self,
        text: str | list[str] | None = None,
        text_target: str | list[str] | None = None,
        images: Any = None,
        return_tensors: str | None = "pt",
        padding: bool | str = True,
        **options: Any,
    ) -> BatchFeature:
        """`text` is the source; `text_target` gives `labels`. With `return_tensors=None`, as the tokenizer gives them.

        Also takes `truncation`, `max_length` and `max_target_length`.
        """
        _refuse({name: value for name, value in options.items() if name not in LENGTH_OPTIONS})
        sources = _as_list(text_target if text is None else text)
        if images is not None or not all(isinstance(source, str) for source in sources):
            raise InputError("This model reads text, not images. Give it `text`: a string or a list of strings.")
        shape = {"padding": padding if return_tensors is None else padding or True, "return_tensors": return_tensors}
        return BatchFeature(dict(self.tokenizer(text, text_target=text_target, **shape, **options)))

    def pad(self, *args: Any, **kwargs: Any) -> Any:
        return self.tokenizer.pad(*args, **kwargs)


class TwoTokenizerCaptionerProcessor(TextCaptionerProcessor):
    """For a captioner whose text encoder is pretrained."""

    def __init__(
        self, tokenizer: PreTrainedTokenizerFast, encoder_tokenizer: PreTrainedTokenizerFast, **kwargs: Any
    ) -> None:
        tokenizer = CaptionerTokenizer.like(tokenizer, encoder_tokenizer)
        ProcessorMixin.__init__(self, tokenizer, encoder_tokenizer, **kwargs)


class TextVAEProcessor(_PortableProcessor):
    """For a VAE whose encoder is pretrained: each text in the decoder's tokens and in the encoder's."""

    def __init__(
        self, tokenizer: PreTrainedTokenizerFast, encoder_tokenizer: PreTrainedTokenizerFast, **kwargs: Any
    ) -> None:
        super().__init__(tokenizer, encoder_tokenizer, **kwargs)

    def __call__(self, text: str | list[str], return_tensors: str = "pt", padding: bool = True) -> BatchFeature:
        fields = dict(self.tokenizer(_as_list(text), padding=True, return_tensors="pt"))
        own = self.encoder_tokenizer(_as_list(text), padding=True, return_tensors="pt")
        return BatchFeature(fields | {f"encoder_{name}": own[name] for name in own}, tensor_type=return_tensors)


def tokenizer_of(processor: Processor) -> PreTrainedTokenizerFast:
    """The decoder's. A model with nothing else to prepare has its tokenizer for a processor."""
    return getattr(processor, "tokenizer", processor)


def source_tokenizer_of(processor: Processor) -> PreTrainedTokenizerFast:
    """The text encoder's."""
    written = tokenizer_of(processor)
    return getattr(processor, "encoder_tokenizer", getattr(written, "source_tokenizer", None) or written)


def _as_list(items: Any) -> list[Any]:
    return list(items) if isinstance(items, list | tuple) else [items]


def _refuse(unknown: dict[str, Any]) -> None:
    # The image-text-to-text pipeline hands us every option it does not know, `num_beams` among them.
    if unknown:
        raise InputError(
            f"The processor has no option {', '.join(unknown)}. In a pipeline, options of `generate` go in "
            "generate_kwargs={...}."
        )
