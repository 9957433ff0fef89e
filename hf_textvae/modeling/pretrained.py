"""Loading a pretrained encoder or decoder and its tokenizer, and refusing what cannot serve as one."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from safetensors import SafetensorError
from tokenizers import processors
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerFast,
)
from transformers.activations import ACT2FN
from transformers.utils import logging

from .configuration import DEFAULT_MAX_LENGTH, VersionedConfig, is_image_config
from .errors import InputError
from .marian_tokenizer import fast_marian_tokenizer
from .tokenization import drop_broken_characters

FROM_SCRATCH = "scratch"  # in place of the name of a part
HUB_OPTIONS = ("token", "revision", "cache_dir", "local_files_only", "force_download")
# role: what it is, and a small example
ROLES = {
    "text encoder": ("a text encoder", "sentence-transformers/all-MiniLM-L6-v2"),
    "image encoder": ("an image encoder", "facebook/dinov2-small"),
    "decoder": ("a causal language model", "distilbert/distilgpt2"),
    "encoder-decoder": ("a model of the T5, BART or Marian family", "google-t5/t5-small"),
}
SEQ2SEQ_FAMILIES = ("t5", "bart", "marian")  # whose heads `Seq2SeqBackend` is known to reproduce
TWO_TOWERS = ("clip", "siglip")  # of which the one for images serves
_LOADERS = {"decoder": AutoModelForCausalLM, "encoder-decoder": AutoModelForSeq2SeqLM}


@contextmanager
def only_errors_logged() -> Iterator[None]:
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        if verbosity != logging.ERROR:  # or another thread has silenced it, and will restore it
            logging.set_verbosity(verbosity)


@contextmanager
def loading(name: str | os.PathLike[str], role: str) -> Iterator[None]:
    try:
        with only_errors_logged():  # a classifier's head is left behind on purpose
            yield
    except InputError:
        raise
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise InputError(f"The {role} {name} could not be loaded: {cause}. {_way_out(role)}") from error


def _way_out(role: str) -> str:
    return "Give {} such as {}, or `{}`.".format(*ROLES[role], FROM_SCRATCH)


def position_count(encoder: PreTrainedModel, default: int = DEFAULT_MAX_LENGTH) -> int:
    """Tokens that an encoder can read. RoBERTa counts its positions from the padding id."""
    unused = getattr(getattr(encoder, "embeddings", None), "padding_idx", -1) + 1
    return int(getattr(encoder.config, "max_position_embeddings", default) - unused)


def role_of(config: PreTrainedConfig) -> str | None:
    if is_image_config(config):
        return "image encoder"
    if config.is_encoder_decoder and config.model_type in SEQ2SEQ_FAMILIES:
        return "encoder-decoder"
    if config.is_encoder_decoder or not hasattr(config, "max_position_embeddings"):
        return None
    if type(config) in MODEL_FOR_MASKED_LM_MAPPING:
        return None if getattr(config, "is_decoder", False) else "text encoder"
    return "decoder" if type(config) in MODEL_FOR_CAUSAL_LM_MAPPING else None


def part_config(name: str | os.PathLike[str], *roles: str, **hub: Any) -> PreTrainedConfig:
    """Fetches only the config, so a wrong choice is refused before its weights are downloaded."""
    with loading(name, roles[0]):
        config = AutoConfig.from_pretrained(os.path.expanduser(name), trust_remote_code=False, **hub)
    if isinstance(config, VersionedConfig):
        raise InputError(
            f"{name} is a model of this package, not {ROLES[roles[0]][0]}. To train it further, give it as `init`."
        )
    if config.model_type in TWO_TOWERS and "image encoder" in roles:
        return config.vision_config
    if role_of(config) not in roles:
        raise InputError(f"{name} is a {config.model_type} model, not {ROLES[roles[0]][0]}. {_way_out(roles[0])}")
    return config


def load_part(name: str | os.PathLike[str], *roles: str, **hub: Any) -> PreTrainedModel:
    """In float32 and from safetensors, with no code of the checkpoint's own."""
    config = part_config(name, *roles, **hub)
    role = role_of(config) or ""
    with loading(name, role):
        model, report = _LOADERS.get(role, AutoModel).from_pretrained(
            os.path.expanduser(name),
            config=config,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
            **hub,
        )
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise InputError(f"{name} lacks weights that the {role} needs, such as {missing[0]}. {_way_out(role)}")
    model.config.name_or_path = ""  # it may be a path on this machine
    if getattr(model.config, "dense_act_fn", None) == "gelu_new":
        _fuse_gelu(model)
    if role == "decoder":
        model.config.update(_special_ids(name, model.config, hub))
    return model


def _fuse_gelu(t5: PreTrainedModel) -> None:
    """The same function, in one operation where it took eight."""
    t5.config.dense_act_fn = "gelu_pytorch_tanh"
    for module in list(t5.modules()):
        if hasattr(module, "act"):
            module.act = ACT2FN[t5.config.dense_act_fn]


def _special_ids(name: str | os.PathLike[str], config: PreTrainedConfig, hub: dict[str, Any]) -> dict[str, int]:
    """A checkpoint's config and tokenizer do not always agree, and it is the tokenizer that makes the examples."""
    kinds = ("bos_token_id", "eos_token_id", "pad_token_id")
    try:
        holder = decoder_tokenizer(name, **hub)
    except InputError:  # a model can be joined without one
        holder = config
    end = holder.eos_token_id[0] if isinstance(holder.eos_token_id, list) else holder.eos_token_id
    return {kind: own if isinstance(own := getattr(holder, kind, None), int) else end for kind in kinds}


def _stock_tokenizer(
    name: str | os.PathLike[str], role: str, needed: str, hub: dict[str, Any], for_targets: bool = False
) -> PreTrainedTokenizerFast:
    with loading(name, role), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")  # Marian's never calls it
        stock = AutoTokenizer.from_pretrained(os.path.expanduser(name), trust_remote_code=False, **hub)
        if hasattr(stock, "spm_source"):
            stock = fast_marian_tokenizer(stock, for_targets)
    # A folder without tokenizer files gives one that knows only its special tokens.
    if (
        not hasattr(stock, "backend_tokenizer")
        or len(stock) <= len(stock.all_special_ids)
        or not getattr(stock, needed)
    ):
        raise InputError(f"{name} has no fast tokenizer with a {needed}. {_way_out(role)}")
    return stock


def _wrapped(stock: PreTrainedTokenizerFast, **options: Any) -> PreTrainedTokenizerFast:
    """In the plain class, since a model's own tokenizer class would rebuild our changes away on loading."""
    stock.backend_tokenizer.no_truncation()
    stock.backend_tokenizer.no_padding()
    return PreTrainedTokenizerFast(
        tokenizer_object=stock.backend_tokenizer,
        model_input_names=["input_ids", "attention_mask"],
        split_special_tokens=True,  # a special token typed in a text is text
        clean_up_tokenization_spaces=False,
        **options,
    )


def decoder_tokenizer(name: str | os.PathLike[str], **hub: Any) -> PreTrainedTokenizerFast:
    """A decoder's own, made like a native one: it adds a start token and no end token, and pads on the left."""
    stock = _stock_tokenizer(name, "decoder", "eos_token", hub)
    return _for_writing(stock, [stock.bos_token or stock.eos_token])


def _for_writing(stock: PreTrainedTokenizerFast, start: list[str]) -> PreTrainedTokenizerFast:
    stock.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single=[*start, "$A"], special_tokens=[(token, stock.convert_tokens_to_ids(token)) for token in {*start}]
    )
    drop_broken_characters(stock.backend_tokenizer)
    pad = stock.pad_token or stock.eos_token
    return _wrapped(stock, bos_token=start[0], eos_token=stock.eos_token, pad_token=pad, padding_side="left")


def seq2seq_tokenizer(name: str | os.PathLike[str], **hub: Any) -> PreTrainedTokenizerFast:
    """An encoder-decoder's own, as it is."""
    return _stock_tokenizer(name, "encoder-decoder", "pad_token", hub)


def seq2seq_tokenizers(
    name: str | os.PathLike[str], config: PreTrainedConfig, **hub: Any
) -> tuple[PreTrainedTokenizerFast, PreTrainedTokenizerFast]:
    """An encoder-decoder's own, as the tokenizer of a decoder and that of an encoder."""
    written = _stock_tokenizer(name, "encoder-decoder", "eos_token", hub, for_targets=True)
    read = seq2seq_tokenizer(name, **hub)
    start = written.convert_ids_to_tokens([config.decoder_start_token_id, *frame_of(written)[0]])
    return _for_writing(written, start), _wrapped(read, pad_token=read.pad_token, padding_side="right")


def frame_of(tokenizer: PreTrainedTokenizerFast) -> tuple[list[int], list[int]]:
    """The tokens that it puts before a text, and those after."""
    framed = tokenizer.backend_tokenizer.encode("a")
    own = [place for place, sequence in enumerate(framed.sequence_ids) if sequence is not None]
    return framed.ids[: own[0]], framed.ids[own[-1] + 1 :]


def encoder_tokenizer(name: str | os.PathLike[str], **hub: Any) -> PreTrainedTokenizerFast:
    """A text encoder's own, padding on the right."""
    stock = _stock_tokenizer(name, "text encoder", "pad_token", hub)
    return _wrapped(stock, pad_token=stock.pad_token, padding_side="right")
