"""From a corpus to a model and the examples it trains on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.tokens import Examples, TokenRows
from ..evaluation.assess import tokenize_table
from ..inference.attributes import check_labels
from ..inference.devices import seeded
from ..inference.feature_cache import FeatureCache
from ..inference.images import prepare_images
from ..inference.inputs import most_new_tokens, token_limits
from ..inference.text_features import prepare_texts
from ..inference.training_texts import TrainingHashes
from ..modeling.configuration import RECURRENCES
from ..modeling.errors import InputError
from ..modeling.processing import tokenizer_of
from ..modeling.provenance import Provenance, short_digest
from ..progress import say
from .budget import Budget
from .building import MIXER_OPTIONS, Parts, build_model, generation_config, image_processor, set_regularisation
from .corpus import FEWEST_TEXTS, Corpus, Part
from .defaults import DataSize, choose, default_rate, pretrained_flops
from .settings import Hyperparameters, Settings, flag
from .starting import Start, find_start
from .tuning import Tuning
from .warm_start import start_from_frequencies, start_from_principal_components

NATIVE_FLOPS = 5e6  # to train on a token, in a usual model of ours


@dataclass
class Prepared:
    settings: Settings
    chosen: Hyperparameters
    corpus: Corpus
    model: Any
    processor: Any  # the tokenizer itself, if the model reads nothing else
    train: Examples
    held_out: Examples
    parts: Parts
    tuning: Tuning
    slowdown: float  # how many times more a token costs for the pretrained parts
    default_rate: float
    fixed_by_init: list[str]
    borrowed: str  # a fingerprint of the models that the run starts from
    provenance: Provenance
    trained_on: TrainingHashes  # by the end of this run

    @property
    def tokenizer(self) -> Any:
        return tokenizer_of(self.processor)

    @property
    def options_in_effect(self) -> dict[str, Any]:
        idle = _idle_options(self.settings.task, self.parts, self.chosen)
        return {name: value for name, value in self.chosen.for_task(self.settings.task).items() if name not in idle}


def prepare(
    corpus: Corpus, settings: Settings, budget: Budget, flops: float, resumed: Hyperparameters | None
) -> Prepared:
    """Deterministic, so that a resumed run and every process of a shared run arrive at the same thing."""
    start = find_start(corpus.train, settings)
    corpus.hold_out_unseen(start.trained_on)
    parts, processor, tokenizer = start.parts, start.processor, tokenizer_of(start.processor)
    splits = [tokenize_table(part.table, part.rows, processor) for part in (corpus.train, corpus.held_out)]
    train, held_out = within_limits(corpus, splits, (start.vocabulary["max_length"],) * 2, "raise --max-length")
    nats, extra_flops = (
        corpus.compressed_nats(),
        pretrained_flops(settings, start.configs, _source_share(settings, train)),
    )
    chosen = resumed or choose(
        settings, _size(settings, start, train, nats, extra_flops), start.vocabulary, flops, start.fixed
    )
    _refuse_idle_options(settings, parts, chosen)

    with seeded(settings.seed):
        model = start.model or build_model(settings.task, chosen, tokenizer, parts)
        borrowed = start.fingerprint(model)
        if start.model and corpus.run_format > 1:  # these decide what is held out
            borrowed += short_digest(start.trained_on.hashes.tobytes())
        tuning = Tuning(model, chosen)
    if parts.has_images and start.model is None:
        processor = image_processor(tokenizer, model.config.encoder, parts.encoder)
    train, held_out = within_limits(
        corpus, [train, held_out], token_limits(model), "choose a model with more positions"
    )
    if corpus.train.table.label_column and settings.task == "vae" and not resumed:
        _check_attribute(corpus, corpus.train.table.label_column)
    set_regularisation(model, chosen)
    model.generation_config = generation_config(settings.task, tokenizer, train.texts, most_new_tokens(model))
    model.to(budget.device).eval()
    _attach_features(model, processor, settings, budget, [(corpus.train, train), (corpus.held_out, held_out)])
    if start.model is None and parts.decoder is None:
        start_from_frequencies(model, train.texts)
    if start.model is None and parts.encoder and settings.task == "vae":
        start_from_principal_components(model, train, chosen.rate)
    slowdown = max(extra_flops / NATIVE_FLOPS, 1.0)
    if slowdown > 1:
        budget.allow_for_slow_model()
    fixed = [*start.fixed, "encoder", "decoder"] if start.fixed else []
    return Prepared(
        settings,
        chosen,
        corpus,
        model,
        processor,
        train,
        held_out,
        parts,
        tuning,
        slowdown,
        default_rate(nats),
        fixed,
        borrowed,
        start.provenance(corpus.personal_data),
        start.trained_on | corpus.training_hashes(),
    )


def _check_attribute(corpus: Corpus, name: str) -> None:
    """On the very rows that it will be fitted on once training has ended."""
    labels = [label for part in corpus.labelled_parts() for label in part.labels()]
    check_labels(name, labels, "different texts that fit the model")
    if unlabelled := labels.count(""):
        say(f"{unlabelled:,} texts have no label under {name!r}. Only the attribute leaves them out.")


def _source_share(settings: Settings, train: Examples) -> float:
    """The positions of a source for each token written."""
    if settings.task != "caption":
        return 1.0
    positions = (
        1 + settings.overrides.get("grid_size", 4) ** 2 if train.sources is None else train.sources.lengths.mean()
    )
    return float(positions / train.texts.lengths.mean())


def _size(settings: Settings, start: Start, train: Examples, nats: float, extra_flops: float) -> DataSize:
    read = train.texts if settings.task == "vae" else train.sources
    read_tokens = 0 if read is None or start.parts.encoder else int(read.lengths.sum())
    return DataSize(len(train), int(train.texts.lengths.sum()), read_tokens, nats, tuple(start.configs), extra_flops)


def _idle_options(task: str, parts: Parts, chosen: Hyperparameters) -> dict[str, str]:
    """The options that have no use with these parts, and why."""
    names = ("encoder", "decoder")
    idle = {f"{name}_tuning": f"without a pretrained --{name}" for name in names if not getattr(parts, name)}
    if not parts.encoder:
        idle["projection_learning_rate"] = "without a pretrained --encoder"
    manners = {getattr(chosen, f"{name}_tuning") for name in names if getattr(parts, name)}
    if "lora" not in manners:
        idle["lora_rank"] = "unless a part is tuned with lora"
    if manners <= {"frozen"}:
        idle["tuning_learning_rate"] = "unless a pretrained part is tuned"
    if not chosen.negatives:
        idle["negatives_loss"] = "with --negatives 0"
    if chosen.negatives_loss == "nce":
        idle["label_smoothing"] = "with noise-contrastive training"
    if chosen.tokenizer == "characters":
        idle["spelling_learning_rate"] = "with tokens of one character"
    if chosen.mixer in RECURRENCES:
        idle["window"] = f"with the mixer {chosen.mixer}"
    if chosen.mixer not in ("convolution", "code-only"):
        idle["dilation"] = "unless the mixer is convolution or code-only"
    if chosen.mixer == "code-only":
        idle["word_dropout"] = "with a decoder that reads no words"
    if parts.encoder or parts.has_images:
        idle["encoder_mixer"] = "with a pretrained encoder, or with images"
    if parts.decoder:
        unused = ["tokenizer", "vocab_size", "decoder_layers", "negatives_loss", "calibrate", *MIXER_OPTIONS]
        unused += ["spelling_learning_rate"]
        unused += ["hidden_size", "heads"] if task == "lm" or parts.encoder or parts.has_images else []
        unused += ["muon_learning_rate"] if task == "lm" or (task == "vae" and parts.encoder) else []
        unused += ["dropout", "weight_decay"] if task == "lm" else []
        idle |= dict.fromkeys(unused, "with a pretrained decoder")
    if parts.encoder and not parts.has_images:
        idle["encoder_layers"] = "with a pretrained encoder"
        if chosen.encoder_tuning == "frozen":
            idle["input_noise"] = "with a frozen encoder"
    return idle


def _refuse_idle_options(settings: Settings, parts: Parts, chosen: Hyperparameters) -> None:
    for name, reason in _idle_options(settings.task, parts, chosen).items():
        if name in settings.overrides:
            raise InputError(f"{flag(name)} has no use {reason}. Leave it out.")


def within_limits(corpus: Corpus, splits: list[Examples], limits: tuple[int, int], remedy: str) -> list[Examples]:
    """Drop from the corpus and its examples the texts that are too long, and say so."""
    kept = []
    for name, examples, fewest in zip(("train", "held_out"), splits, (FEWEST_TEXTS // 2, 2), strict=True):
        part, fits = getattr(corpus, name), examples.fitting(*limits)
        if not fits.all():
            limit = limits[0] if examples.texts.lengths.max() > limits[0] else limits[1]
            first = next(part.where(~fits).values("line"))
            note = f"{(~fits).sum():,} texts of {part.table.name} (first at line {first}) are over {limit} tokens"
            if len(np.unique(part.groups[fits])) < fewest:
                raise InputError(f"{note}, which leaves too few. Split them into sentences, or {remedy}.")
            say(f"{note} and are left out, not cut. To use them, {remedy}.")
        setattr(corpus, name, part.where(fits))
        kept.append(examples.select(np.flatnonzero(fits)))
    return kept


def _attach_features(
    model: Any, processor: Any, settings: Settings, budget: Budget, splits: list[tuple[Part, Examples]]
) -> None:
    is_frozen = getattr(model.config, "encoder_is_frozen", False)
    cache = FeatureCache(settings.cache_dir, model, processor) if is_frozen else None
    if getattr(model.config, "reads_images", False):
        paths, index = np.unique([path for part, _ in splits for path in part.values("source")], return_inverse=True)
        images = prepare_images(model, processor, paths.tolist(), cache, budget.allow_for)
        for (_, examples), rows in zip(splits, np.split(index, [len(splits[0][1])]), strict=True):
            examples.sources = images.select(rows)
    elif cache is not None:
        for _, examples in splits:
            assert isinstance(examples.sources, TokenRows)
            examples.sources = prepare_texts(model, examples.sources, cache, budget.allow_for)
