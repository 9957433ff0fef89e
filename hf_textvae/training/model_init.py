"""Where a run starts from: nothing, pretrained parts, or the model of an earlier run."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from transformers import (
    AutoImageProcessor,
    GenerationConfig,
    PreTrainedConfig,
    PreTrainedTokenizerFast,
    ViTImageProcessorPil,
)

from hf_textvae_options import TRAINING_OPTIONS, Hyperparameters, Option, TrainingArguments

from ..data.dataset import TokenRows
from ..data.feature_cache import hash_weights
from ..data.tokenizer import tokenizer_for
from ..inference.loading import load_model
from ..inference.training_texts import TrainingHashes
from ..modeling.configuration import PixelEncoderConfig, TextEncoderConfig, VersionedConfig
from ..modeling.errors import InputError
from ..modeling.pretrained import FROM_SCRATCH, decoder_tokenizer, encoder_tokenizer, loading, part_config
from ..modeling.processing import CaptionerProcessor, Processor, source_tokenizer_of, tokenizer_of
from ..modeling.provenance import Provenance, short_digest
from ..modeling.summary import TrainingSummary
from ..modeling.text_model import TextModel
from .dataset import Split

PRETRAINED_SIDE = 224


@dataclass
class StartingPoint:
    encoder: str | None  # the names of the pretrained parts; None stands for a native one
    decoder: str | None
    has_images: bool
    processor: Processor
    vocabulary: dict[str, Any]  # its hyperparameters
    configs: dict[str, PreTrainedConfig]  # of the pretrained parts
    model: TextModel | None = None  # to continue
    fixed: dict[str, Any] = field(default_factory=dict)  # the hyperparameters that its weights decide
    trained_on: TrainingHashes = field(default_factory=lambda: TrainingHashes(np.zeros(0, np.uint64), True))
    sentence_encoder: str | None = None  # the name of the frozen one that gives a latent its meaning

    def provenance(self, personal_data: dict[str, int]) -> Provenance:
        """Of the model to come, given what its own data holds. A pretrained part from a folder could know anything."""
        if self.model:
            before = Provenance.of(self.model.config)
        else:
            names = filter(None, (self.encoder, self.decoder, self.sentence_encoder))
            before = Provenance(data_was_counted=not any(Path(name).expanduser().exists() for name in names))
        provenance = Provenance(personal_data=before.personal_data, data_was_counted=before.data_was_counted)
        provenance.add_data(personal_data)
        return provenance

    def digest(self, model: TextModel, run_format: int) -> str:
        """Of the weights and vocabularies that a new `model` has from other models. A checkpoint lacks some of them."""
        written, read = tokenizer_of(self.processor), source_tokenizer_of(self.processor)
        tokenizers = [written] if self.model or self.decoder else []
        if read is not written:
            tokenizers.append(read)
        key = hashlib.sha256(repr([sorted(tokenizer.get_vocab().items()) for tokenizer in tokenizers]).encode())
        for part in [model] if self.model else model.pretrained_parts().values():
            hash_weights(key, part.state_dict())
        decides_held_out = self.model is not None and run_format > 1
        return key.hexdigest() + short_digest(self.trained_on.hashes.tobytes()) * decides_held_out

    def public_names(self, init: str | None, is_pretrained_by_default: bool) -> dict[str, Any]:
        """For the summary, which names no path."""
        encoder = public_name(self.encoder or self.sentence_encoder, "ENCODER")
        return {
            "encoder": encoder or (FROM_SCRATCH if is_pretrained_by_default else None),
            "decoder": public_name(self.decoder, "DECODER"),
            "init": public_name(init, "MODEL"),
        }


def public_name(name: str | None, placeholder: str) -> str | None:
    is_path = name and (Path(name).expanduser().exists() or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name))
    return placeholder if is_path else name


def vocabulary_options(args: TrainingArguments) -> dict[str, Any]:
    usual = {"tokenizer": Hyperparameters.tokenizer, "vocab_size": None, "max_length": Hyperparameters.max_length}
    return {name: args.overrides.get(name, value) for name, value in usual.items()}


def from_parts(train: Split, args: TrainingArguments, new_processor: Callable[..., Processor]) -> StartingPoint:
    """`new_processor` is given the decoder's tokenizer, and the encoder's or None."""
    has_images, asked = train.table.has_images, vocabulary_options(args)
    names = {"encoder": args.encoder, "decoder": args.decoder}
    names = {part: None if name == FROM_SCRATCH else name for part, name in names.items()}
    roles = {"encoder": "image encoder" if has_images else "text encoder", "decoder": "decoder"}
    configs = {part: part_config(name, roles[part]) for part, name in names.items() if name}
    encoder, decoder = names.values()
    own = encoder_tokenizer(encoder) if encoder and not has_images else None
    if decoder:
        tokenizer = decoder_tokenizer(decoder)
    else:
        columns = train.table.tokenized_columns if own is None else ["text"]
        tokenizer = tokenizer_for(
            train.table, train.rows, asked["tokenizer"], asked["vocab_size"], asked["max_length"], columns
        )
    for part, used in (("encoder", own), ("decoder", tokenizer)):
        if used is not None and part in configs and len(used) > configs[part].vocab_size:
            raise InputError(f"The tokenizer of {names[part]} has more tokens than its model. Choose another.")
    if own is not None and own.pad_token_id != configs["encoder"].pad_token_id:
        raise InputError(f"The tokenizer and the config of {encoder} disagree on padding. Choose another encoder.")
    if has_images:
        processor = _image_processor(tokenizer, configs.get("encoder") or PixelEncoderConfig(), encoder)
    else:
        processor = new_processor(tokenizer, own)
    return StartingPoint(encoder, decoder, has_images, processor, asked | {"vocab_size": len(tokenizer)}, configs)


def _image_processor(
    tokenizer: PreTrainedTokenizerFast, encoder: PreTrainedConfig, name: str | None
) -> CaptionerProcessor:
    """The whole picture is squeezed into a square: a centre crop would cut off things that captions mention."""
    mean = deviation = [0.5] * 3
    if name is not None:
        with loading(name, "image encoder"):
            stock = AutoImageProcessor.from_pretrained(os.path.expanduser(name), backend="pil", trust_remote_code=False)
        mean, deviation = stock.image_mean, stock.image_std
    # DINOv2 adapts its positions to any size; others must have the size they were trained at.
    side = PRETRAINED_SIDE if "dino" in encoder.model_type else getattr(encoder, "image_size", PRETRAINED_SIDE)
    size = {"height": side, "width": side}
    return CaptionerProcessor(
        ViTImageProcessorPil(size=size, resample=3, image_mean=mean, image_std=deviation), tokenizer
    )


def from_earlier_run(train: Split, args: TrainingArguments, init: str, model_class: type[TextModel]) -> StartingPoint:
    model, processor = load_model(init, TextModel, "cpu")
    has_images, summary = train.table.has_images, TrainingSummary.of(model.config)
    if not isinstance(model, model_class):
        raise InputError(f"{init} is {model.description}. To continue it, pass `task='{model.task}'`.")
    if model.holds_training_text:
        raise InputError(f"{init} is an n-gram model, which is counted, not trained. Leave out `init`.")
    if model.config.reads_images != has_images:
        raise InputError(
            f"{init} reads {'text' if has_images else 'images'}, and this data does not. Train a new model."
        )
    trained_on = TrainingHashes.of(model)
    model.name_or_path = ""  # the old run's card does not describe the new one
    vocabulary = {"tokenizer": summary.settings.get("tokenizer", "bpe"), "vocab_size": len(tokenizer_of(processor))}
    fixed = vocabulary | hyperparameters_of(model)
    given = [*args.overrides, *(part for part in ("encoder", "decoder") if getattr(args, part))]
    if clashes := [name for name in given if name in (*fixed, "encoder", "decoder")]:
        raise InputError(f"`{clashes[0]}` is fixed by the model given as `init`. Leave it out.")
    configs = {name: part.config for name, part in model.pretrained_parts().items()}
    sentence_encoder = summary.encoder or "ENCODER" if configs.pop("sentence_encoder", None) else None
    encoder, decoder = (
        getattr(summary, part) or part.upper() if part in configs else None for part in ("encoder", "decoder")
    )
    vocabulary["max_length"] = fixed.get("max_length", vocabulary_options(args)["max_length"])  # T5 has no limit
    return StartingPoint(
        encoder, decoder, has_images, processor, vocabulary, configs, model, fixed, trained_on, sentence_encoder
    )


def _config_paths(features: Iterable[str] | None = None) -> Iterator[tuple[str, Option, str, str]]:
    """Each option that sets a field of a config, with the part that has the field ("" is the whole model)."""
    for name, row in TRAINING_OPTIONS.items():
        if features is None or row.needs in (None, *features):
            yield from ((name, row, *path.rpartition(".")[::2]) for path in row.config)


def config_fields(hparams: Hyperparameters, features: Iterable[str], part: str = "") -> dict[str, Any]:
    """For a fresh model's config, or for that of its native encoder or decoder."""
    return {key: getattr(hparams, name) for name, _, owner, key in _config_paths(features) if owner == part}


def hyperparameters_of(model: TextModel) -> dict[str, Any]:
    """The way back: those that a model's weights fix. A native part speaks before a pretrained decoder."""
    configs = {
        "": model.config,
        "decoder": model.get_decoder().config,
        "encoder": getattr(model.config, "encoder", None),
    }
    found: dict[str, Any] = {"encoder_layers": 1}
    for is_native in (False, True):
        for name, row, part, key in _config_paths():
            speaks = isinstance(configs[part], VersionedConfig) if is_native else part == "decoder"
            if row.is_fixed_by_weights and speaks and hasattr(configs[part], key):
                found[name] = getattr(configs[part], key)
    return found


def apply_hyperparameters(model: TextModel, hparams: Hyperparameters, features: Iterable[str]) -> None:
    """Those that are read from the configs on each pass, and so apply to a loaded model as to a fresh one."""
    model.config.update(config_fields(hparams, features))
    model.backend.dropout_config.update({"dropout": hparams.dropout, "word_dropout": hparams.word_dropout})
    if isinstance(encoder := getattr(model.config, "encoder", None), TextEncoderConfig):
        encoder.dropout = hparams.dropout


def sampling_config(model: TextModel, tokenizer: PreTrainedTokenizerFast, texts: TokenRows) -> GenerationConfig:
    """States all that a pipeline would otherwise fill in with its own defaults."""
    special = {name: getattr(tokenizer, name) for name in ("bos_token_id", "eos_token_id", "pad_token_id")}
    length = int(min(texts.lengths.max() + 8, model.backend.max_new_tokens))
    return GenerationConfig(**special, max_new_tokens=length, do_sample=True, temperature=0.7, top_k=50)
