"""Where a run starts from: nothing, pretrained parts, or a model of an earlier run."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..data.tokenizer import tokenizer_for
from ..inference.feature_cache import hash_weights
from ..inference.loading import load_model
from ..inference.training_texts import TrainingHashes
from ..modeling.configuration import DEFAULT_MAX_LENGTH, DecoderConfig, TextEncoderConfig
from ..modeling.errors import InputError
from ..modeling.ngram import NgramForCausalLM
from ..modeling.pretrained import FROM_SCRATCH, ROLES, decoder_tokenizer, encoder_tokenizer, part_config
from ..modeling.processing import source_tokenizer_of, tokenizer_of
from ..modeling.provenance import Provenance
from ..progress import say
from .building import MIXER_OPTIONS, Parts, text_processor
from .corpus import Part
from .settings import Settings, flag
from .tuning import pretrained_parts, require_peft

DEFAULT_IMAGE_ENCODER = ROLES["image encoder"][1]
LITTLE_DATA = 5000  # texts


@dataclass
class Start:
    parts: Parts
    processor: Any  # for a fresh captioner of images, as yet only the tokenizer
    vocabulary: dict[str, Any]  # its hyperparameters
    configs: dict[str, Any]  # of the pretrained parts
    model: Any = None
    fixed: dict[str, Any] = field(default_factory=dict)  # the hyperparameters that its weights decide
    trained_on: TrainingHashes = field(default_factory=lambda: TrainingHashes(np.zeros(0, np.uint64), True))

    def provenance(self, personal_data: dict[str, int]) -> Provenance:
        """Of the model to come, given what its own data holds. A pretrained part from a folder could know anything."""
        if self.model:
            before = Provenance.of(self.model.config)
        else:
            names = filter(None, (self.parts.encoder, self.parts.decoder))
            before = Provenance(data_was_counted=not any(Path(name).expanduser().exists() for name in names))
        counts = Counter(before.personal_data) | Counter(personal_data)  # not their sum: the texts may be the same
        return Provenance(personal_data=dict(counts), data_was_counted=before.data_was_counted)

    def fingerprint(self, model: Any) -> str:
        """Of the weights and vocabularies that a new `model` has from other models. A checkpoint lacks some of them."""
        written, read = tokenizer_of(self.processor), source_tokenizer_of(self.processor)
        tokenizers = [written] if self.model or self.parts.decoder else []
        if read is not written:
            tokenizers.append(read)
        key = hashlib.sha256(repr([sorted(tokenizer.get_vocab().items()) for tokenizer in tokenizers]).encode())
        for part in [model] if self.model else pretrained_parts(model).values():
            hash_weights(key, part.state_dict())
        return key.hexdigest()


def find_start(train: Part, settings: Settings) -> Start:
    require_peft(settings)
    return _from_earlier_run(train, settings) if settings.init else _from_parts(train, settings)


def vocabulary_options(settings: Settings) -> dict[str, Any]:
    usual = {"tokenizer": "bpe", "vocab_size": None, "max_length": DEFAULT_MAX_LENGTH}
    return {name: settings.overrides.get(name, value) for name, value in usual.items()}


def _from_parts(train: Part, settings: Settings) -> Start:
    has_images = train.table.has_images
    encoder = settings.encoder or (DEFAULT_IMAGE_ENCODER if has_images else None)
    encoder, decoder = (None if name == FROM_SCRATCH else name for name in (encoder, settings.decoder))
    parts = Parts(encoder, decoder, has_images)
    configs = {}
    if parts.encoder:
        configs["encoder"] = part_config(parts.encoder, "image encoder" if has_images else "text encoder")
    if parts.decoder:
        configs["decoder"] = part_config(parts.decoder, "decoder")
    own = encoder_tokenizer(parts.encoder) if parts.encoder and not has_images else None
    asked = vocabulary_options(settings)
    if parts.decoder:
        tokenizer = decoder_tokenizer(parts.decoder)
    else:
        columns = train.table.tokenized_columns if own is None else ["text"]
        tokenizer = tokenizer_for(
            train.table, train.rows, asked["tokenizer"], asked["vocab_size"], asked["max_length"], columns
        )
    for name, used in (("encoder", own), ("decoder", tokenizer)):
        if used is not None and name in configs and len(used) > configs[name].vocab_size:
            raise InputError(f"The tokenizer of {getattr(parts, name)} has more tokens than its model. Choose another.")
    if own is not None and own.pad_token_id != configs["encoder"].pad_token_id:
        raise InputError(
            f"The tokenizer and the config of {parts.encoder} disagree on padding. Choose another encoder."
        )
    if not (settings.encoder or settings.decoder or has_images) and len(train.rows) < LITTLE_DATA:
        _advise(settings.task, len(train.rows))
    processor = tokenizer if has_images else text_processor(settings.task, tokenizer, own)
    return Start(parts, processor, asked | {"vocab_size": len(tokenizer)}, configs)


def _advise(task: str, texts: int) -> None:
    flags = f"--decoder {ROLES['decoder'][1]}"
    if task == "vae":
        flags = f"--encoder {ROLES['text encoder'][1]} {flags}"
    if task == "caption":
        flags += " --decoder-tuning lora"
    say(
        f"{texts:,} texts are few to learn a language from. If they are English, the same command with `{flags}` "
        "should do better. It downloads about 400 MB."
    )


def _from_earlier_run(train: Part, settings: Settings) -> Start:
    assert settings.init is not None
    model, processor = load_model(settings.init, settings.task, "cpu")
    if isinstance(model, NgramForCausalLM):
        raise InputError(f"{settings.init} is an n-gram model, which is counted, not trained. Leave out --init.")
    trained_on = TrainingHashes.of(model)
    model.name_or_path = ""  # the old run's card does not describe the new one
    config, summary, has_images = model.config, model.config.training_summary or {}, train.table.has_images
    if getattr(config, "reads_images", False) != has_images:
        raise InputError(
            f"{settings.init} reads {'text' if has_images else 'images'}, and this data does not. Train a new model."
        )
    encoder, decoder = getattr(config, "encoder", None), model.get_decoder().config
    native = next((part for part in (decoder, encoder) if isinstance(part, DecoderConfig | TextEncoderConfig)), None)
    vocabulary = {
        "tokenizer": summary.get("settings", {}).get("tokenizer", "bpe"),
        "vocab_size": len(tokenizer_of(processor)),
        "max_length": (native or decoder).max_position_embeddings,
    }
    fixed = vocabulary | {
        "hidden_size": (native or decoder).hidden_size,
        "heads": (native or decoder).num_attention_heads,
        "decoder_layers": decoder.num_hidden_layers,
        "encoder_layers": encoder.num_hidden_layers if isinstance(encoder, TextEncoderConfig) else 1,
    }
    fixed |= {
        name: getattr(config, name)
        for name in ("latent_size", "prior_components", "bridge", "grid_size")
        if hasattr(config, name)
    }
    if isinstance(decoder, DecoderConfig):
        fixed |= {name: getattr(decoder, name) for name in MIXER_OPTIONS}
    if isinstance(encoder, TextEncoderConfig):
        fixed["encoder_mixer"] = encoder.mixer
    given = [*settings.overrides, *(name for name in ("encoder", "decoder") if getattr(settings, name))]
    if clashes := [name for name in given if name in (*fixed, "encoder", "decoder")]:
        raise InputError(f"{flag(clashes[0])} is fixed by the model given to --init. Leave it out.")
    configs = {name: part.config for name, part in pretrained_parts(model).items()}
    names = {name: summary.get(name) or name.upper() for name in configs}
    parts = Parts(names.get("encoder"), names.get("decoder"), has_images)
    return Start(parts, processor, vocabulary, configs, model, fixed, trained_on)
