"""From a corpus to a model and the examples it trains on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.tokenizer import tokenizer_for
from ..data.tokens import Examples
from ..evaluation.assess import tokenize_table
from ..inference.decoding import seeded
from ..inference.images import FeatureCache, prepare_images
from ..inference.loading import load_model
from ..modeling.errors import InputError
from ..progress import say
from .budget import Budget
from .building import DEFAULT_IMAGE_ENCODER, build_model, generation_config, set_regularisation, start_from_frequencies
from .corpus import FEWEST_TEXTS, Corpus, Part
from .defaults import DataSize, choose, default_rate
from .settings import Hyperparameters, Settings, flag

DEFAULT_MAX_LENGTH = 512


@dataclass
class Prepared:
    settings: Settings
    chosen: Hyperparameters
    corpus: Corpus
    model: Any
    processor: Any  # the tokenizer itself, unless the model is a captioner
    train: Examples
    held_out: Examples
    image_encoder: str | None
    default_rate: float
    fixed_by_init: list[str]

    @property
    def expected_tokens(self) -> Any:
        import torch

        from ..evaluation.counting import token_frequencies

        return torch.from_numpy(token_frequencies(self.train.texts, len(self.tokenizer)))

    @property
    def tokenizer(self) -> Any:
        return getattr(self.processor, "tokenizer", self.processor)


def prepare(
    corpus: Corpus, settings: Settings, budget: Budget, flops: float, resumed: Hyperparameters | None
) -> Prepared:
    """Deterministic, so that a resumed run and every process of a shared run arrive at the same thing."""
    has_images = corpus.train.table.has_images
    if settings.encoder and not has_images:
        raise InputError(
            "--encoder names an image encoder, and this data is text. Leave it out to train a text encoder."
        )
    image_encoder = (settings.encoder or DEFAULT_IMAGE_ENCODER) if has_images else None
    model, processor, fixed = _initial_model(settings, has_images) if settings.init else (None, None, {})
    if model is None:
        tokenizer, vocabulary = _new_tokenizer(corpus.train, settings)
    else:
        tokenizer = getattr(processor, "tokenizer", processor)
        vocabulary = {name: fixed[name] for name in ("tokenizer", "vocab_size", "max_length")}
        image_encoder = (model.config.training_summary or {}).get("encoder")

    corpus.train, train = _examples(corpus.train, tokenizer, vocabulary["max_length"], FEWEST_TEXTS // 2)
    corpus.held_out, held_out = _examples(corpus.held_out, tokenizer, vocabulary["max_length"], 2)
    read = train.texts if settings.task == "vae" else train.sources
    nats = corpus.compressed_nats()
    size = DataSize(len(train), int(train.texts.lengths.sum()), 0 if read is None else int(read.lengths.sum()), nats)
    chosen = resumed or choose(settings, size, vocabulary, flops, fixed)

    if model is None:
        with seeded(settings.seed):
            model, processor = build_model(settings.task, chosen, tokenizer, image_encoder)
        start_from_frequencies(model, train.texts)
    set_regularisation(model, chosen)
    model.generation_config = generation_config(settings.task, tokenizer, train.texts)
    model.to(budget.device).eval()
    if has_images:
        _attach_images(model, processor, settings, budget, [(corpus.train, train), (corpus.held_out, held_out)])
    return Prepared(
        settings,
        chosen,
        corpus,
        model,
        processor,
        train,
        held_out,
        image_encoder,
        default_rate(nats),
        [*fixed, "encoder"] if fixed else [],
    )


def _new_tokenizer(train: Part, settings: Settings) -> tuple[Any, dict[str, Any]]:
    kind, max_length = (
        settings.overrides.get("tokenizer", "bpe"),
        settings.overrides.get("max_length", DEFAULT_MAX_LENGTH),
    )
    tokenizer = tokenizer_for(train.table, train.rows, kind, settings.overrides.get("vocab_size"), max_length)
    return tokenizer, {"tokenizer": kind, "vocab_size": len(tokenizer), "max_length": max_length}


def _initial_model(settings: Settings, has_images: bool) -> tuple[Any, Any, dict[str, Any]]:
    """The model to continue, and the hyperparameters that its weights fix."""
    assert settings.init is not None
    model, processor = load_model(settings.init, task=settings.task)
    model.name_or_path = ""  # the old run's card does not describe the new one
    config, decoder = model.config, model.get_decoder().config
    if getattr(config, "reads_images", False) != has_images:
        raise InputError(
            f"{settings.init} reads {'text' if has_images else 'images'}, and this data does not. Train a new model."
        )
    fixed = {
        "tokenizer": (config.training_summary or {}).get("settings", {}).get("tokenizer", "bpe"),
        "vocab_size": decoder.vocab_size,
        "max_length": decoder.max_position_embeddings,
        "hidden_size": decoder.hidden_size,
        "heads": decoder.num_attention_heads,
        "decoder_layers": decoder.num_hidden_layers,
        "encoder_layers": 1 if has_images or settings.task == "lm" else config.encoder.num_hidden_layers,
    } | {
        name: getattr(config, name)
        for name in ("latent_size", "prior_components", "bridge", "grid_size")
        if hasattr(config, name)
    }
    for name in [*(name for name in fixed if name in settings.overrides), *["encoder"] * bool(settings.encoder)][:1]:
        raise InputError(f"{flag(name)} is fixed by the model given to --init. Leave it out.")
    if settings.task == "vae":
        config.attributes = None  # directions in a latent space that is about to move
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(not (name.startswith("encoder.") and getattr(config, "encoder_is_frozen", False)))
    return model, processor, fixed


def _examples(part: Part, tokenizer: Any, max_length: int, fewest: int) -> tuple[Part, Examples]:
    examples = tokenize_table(part.table, part.rows, tokenizer)
    fits = examples.fitting(max_length)
    if not fits.all():
        first = next(part.where(~fits).values("line"))
        note = f"{(~fits).sum():,} texts of {part.table.name} (first at line {first}) are over {max_length} tokens"
        if len(np.unique(part.groups[fits])) < fewest:
            raise InputError(f"{note}, which leaves too few. Split them into sentences, or raise --max-length.")
        say(f"{note} and are left out, not cut. Raise --max-length to use them.")
    return part.where(fits), examples.select(np.flatnonzero(fits))


def _attach_images(
    model: Any, processor: Any, settings: Settings, budget: Budget, parts: list[tuple[Part, Examples]]
) -> None:
    paths, index = np.unique([path for part, _ in parts for path in part.values("source")], return_inverse=True)
    cache = FeatureCache(settings.cache_dir, model, processor) if model.config.encoder_is_frozen else None
    images = prepare_images(model, processor, paths.tolist(), cache, budget.allow_for)
    for (_, examples), rows in zip(parts, np.split(index, [len(parts[0][1])]), strict=True):
        examples.sources = images.select(rows)
