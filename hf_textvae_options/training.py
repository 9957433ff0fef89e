"""The options of `train`. Each is a field, with its default, its help and the rules on when it applies.

`hf_textvae/training/defaults.py` chooses those that are `AUTO`.
"""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .card_metadata import checked_language, checked_license
from .option import AUTO, between, option, options_of

DEFAULT_MINUTES = 10.0
BUDGETS = ("minutes", "epochs", "steps")
RECURRENCES = ("elman", "gru", "lstm")
CONVOLUTIONS = ("convolution", "code-only")
MIXERS = ("attention", *RECURRENCES, *(f"{name}+attention" for name in RECURRENCES), "feedforward", *CONVOLUTIONS)
TUNING = ("frozen", "lora", "attention", "whole")

POSITIVE, NOT_NEGATIVE, SHARE = between(0, 10**6, above=True), between(0, 10**6), between(0, 0.99)
NATIVE_DECODER = {"with a pretrained decoder": lambda run: run.pretrained_decoder}
ANY_NATIVE_STACK = {"with a pretrained decoder": lambda run: run.pretrained_decoder and not run.has_native_text_encoder}
ANY_OWN_WEIGHTS = {"with a pretrained decoder": lambda run: run.pretrained_decoder and "encoder" not in run.features}
WITHOUT_MEANING = {"unless the latent has a meaning": lambda run: not run.has_meaning}
WITH_MEANING = {"when the latent has a meaning": lambda run: run.has_meaning}
WITHOUT_SEQ2SEQ = {"unless `init` is a pretrained encoder-decoder": lambda run: True}  # whose task has its own rules
WITHOUT_RATE = {"with a rate": lambda run: run.hparams.kl_schedule == "rate"}

files = partial(option, group="reading files")
running = partial(option, group="the run")
budget = partial(option, group="the budget")
parts = partial(option, group="pretrained parts")
card = partial(option, group="the model card")
shape = partial(option, group="the model's shape", is_fixed_by_weights=True)
stepping = partial(option, group="optimization")
noise = partial(option, group="regularisation")
latent = partial(option, group="the latent", needs="latent")


@dataclass(frozen=True)
class ReadOptions:
    text_column: str | None = files(None, "the column of texts")
    source_column: str | None = files(None, "the column that a captioner reads")
    label_column: str | None = files(None, "a column of classes")
    split: str | None = files(None, "the split to read, if not the usual one")
    dataset_config: str | None = files(None, "of a Hub data set that has several")
    sheet: str | None = files(None, "of a workbook that has several")
    image_folder: str | None = files(None, "where the images are, if not near the file that names them")
    no_header: bool = files(False, "the first row is data; columns are 0, 1, 2, ...")
    encoding: str = files("utf-8-sig", "of the files")
    skip_bad: bool = files(False, "leave out unusable images or rows, and say so")
    redact: bool = files(False, "replace e-mail addresses, telephone and card numbers with <email>, <phone> and <card>")
    split_sentences: bool = files(False, "take each sentence of a text as a text of its own")

    @property
    def named_columns(self) -> dict[str, str]:
        options = ("text_column", "source_column", "label_column")
        return {name: column for name in options if (column := getattr(self, name))}


@dataclass(frozen=True)
class TrainingArguments:
    """What the user asked for."""

    task: str = running("vae", "vae, caption or lm")
    minutes: float | None = budget(None, "the most that the whole command takes; 10 by default", check=POSITIVE)
    epochs: float | None = budget(None, "instead of minutes; repeats exactly", check=POSITIVE)
    steps: int | None = budget(None, "instead of minutes; repeats exactly", check=between(1, 10**12))
    seed: int = running(0, "of the weights, the order of the data and all noise", check=between(0, 2**32 - 1))
    encoder: str | None = parts(
        None,
        "a Hub id, a folder or scratch; by default MiniLM for a VAE, and DINOv2 or CLIP for images",
        needs="encoder",
    )
    decoder: str | None = parts(None, "a causal language model, such as distilbert/distilgpt2")
    editor: str | None = parts(
        None,
        "for a label column: a T5 or BART model, scratch or none; by default t5-small if the texts are few",
        needs="latent",
    )
    editor_steps: int | None = budget(
        None, "by default half of the minutes, or up to as many steps again", check=between(1, 10**12), needs="latent"
    )
    init: str | None = running(
        None, "continue this trained model on the data; for text pairs, also a T5, BART or Marian model"
    )
    main_job: str | None = running(
        None,
        "the job that the verdict rests on; by default reconstruct, or likelihood at a low rate",
        choices=("reconstruct", "likelihood", "sample", "search", "edit"),
        needs="latent",
    )
    cache_dir: str | None = parts(None, "for a frozen encoder's features; ~/.cache/hf_textvae by default")
    tracker: str | None = running(None, "any of Accelerate's, such as tensorboard")
    device: str | None = running(None, "cpu, cuda, cuda:N or mps; by default cuda if present, else cpu")
    license: str | None = card(None, "such as mit", check=checked_license)
    language: str | None = card(None, "such as en", check=checked_language)
    card_note: str | None = card(None, "one paragraph of plain text")
    checkpoint_seconds: float = running(30.0, "between checkpoints", check=NOT_NEGATIVE)
    reading: ReadOptions = ReadOptions()
    overrides: dict[str, Any] = field(default_factory=dict)  # the hyperparameters that were given

    @property
    def seconds(self) -> float | None:
        """The time budget; None for a run counted in steps or epochs."""
        return None if self.steps or self.epochs else 60 * (self.minutes or DEFAULT_MINUTES)


@dataclass(frozen=True, kw_only=True)
class OptimizerConfig:
    """What the trainer needs, whatever the model."""

    learning_rate: float = stepping(0.01, "of AdamW, for tables and vectors", check=POSITIVE)
    muon_learning_rate: float = stepping(
        0.02,
        "of Muon, for the inner matrices",
        check=POSITIVE,
        unused={
            "with a pretrained decoder": lambda run: (
                run.pretrained_decoder and not (run.has_native_text_encoder or "bridge" in run.features)
            )
        },
    )
    projection_learning_rate: float = parts(
        0.002,
        "for the map from a pretrained encoder to the latent",
        check=NOT_NEGATIVE,
        needs="latent",
        unused={"without a pretrained `encoder`": lambda run: not run.pretrained_encoder} | WITH_MEANING,
    )
    tuning_learning_rate: float = parts(
        1e-4,
        "for pretrained weights; adapters learn at ten times this, and an encoder-decoder's by their size",
        check=POSITIVE,
        unused={"unless a pretrained part is tuned": lambda run: run.tuning <= {"frozen"}},
    )
    weight_decay: float = stepping(AUTO, "of matrices and tables", check=NOT_NEGATIVE, unused=ANY_OWN_WEIGHTS)
    max_epochs: float = budget(AUTO, "ends a timed run early", check=between(0, math.inf, above=True))
    keep: str = running("best", "which check's weights", choices=("best", "last"))
    rate: float = latent(
        AUTO,
        "nats of information in each text's wording; more reconstructs better",
        check=POSITIVE,
        unused={"with a KL schedule": lambda run: run.hparams.kl_schedule != "rate"},
    )
    kl_schedule: str = latent("rate", "of the KL weight", choices=("rate", "constant", "linear", "cyclical"))
    kl_weight: float = latent(1.0, "the most that a schedule reaches", check=NOT_NEGATIVE, unused=WITHOUT_RATE)
    kl_cycles: int = latent(4, "of the cyclical schedule", check=POSITIVE, unused=WITHOUT_RATE)


@dataclass(frozen=True, kw_only=True)
class Hyperparameters(OptimizerConfig):
    """Of a model that writes text."""

    tokenizer: str = shape("bpe", "to train on the data", choices=("bpe", "words", "characters"), unused=NATIVE_DECODER)
    vocab_size: int = shape(AUTO, "an upper limit", check=between(1, 10**7), unused=NATIVE_DECODER)
    max_length: int = shape(
        512,
        "tokens in a text",
        check=between(1, 10**6),
        config=("decoder.max_position_embeddings", "encoder.max_position_embeddings"),
    )
    hidden_size: int = shape(
        AUTO,
        "the width",
        check=between(1, 4096),
        unused=ANY_NATIVE_STACK,
        config=("decoder.hidden_size", "encoder.hidden_size"),
    )
    heads: int = shape(
        AUTO,
        "of attention",
        check=between(1, 256),
        unused=ANY_NATIVE_STACK,
        config=("decoder.num_attention_heads", "encoder.num_attention_heads"),
    )
    encoder_layers: int = shape(
        AUTO,
        "blocks",
        check=between(1, 64),
        needs="encoder",
        unused={"with a pretrained encoder": lambda run: run.pretrained_encoder and not run.has_images},
        config=("encoder.num_hidden_layers",),
    )
    decoder_layers: int = shape(
        AUTO, "blocks", check=between(1, 64), unused=NATIVE_DECODER, config=("decoder.num_hidden_layers",)
    )
    mixer: str = shape(
        "attention", "of the decoder's blocks", choices=MIXERS, unused=NATIVE_DECODER, config=("decoder.mixer",)
    )
    encoder_mixer: str = shape(
        "attention",
        "of the encoder's blocks",
        choices=("attention", *RECURRENCES),
        needs="encoder",
        unused={"with a pretrained encoder, or with images": lambda run: not run.has_native_text_encoder},
        config=("encoder.mixer",),
    )
    window: int = shape(
        AUTO,
        "tokens that a block reads; 0 is all",
        check=between(0, 1024),
        unused=NATIVE_DECODER | {"with a recurrent mixer": lambda run: run.hparams.mixer in RECURRENCES},
        config=("decoder.window",),
    )
    dilation: int = shape(
        2,
        "how much wider each block of convolutions reaches",
        check=between(1, 64),
        unused=NATIVE_DECODER
        | {"unless the mixer is convolution or code-only": lambda run: run.hparams.mixer not in CONVOLUTIONS},
        config=("decoder.dilation",),
    )
    batch_tokens: int = stepping(AUTO, "in a step, over all processes", check=between(1, 10**7))
    dropout: float = noise(AUTO, "of hidden states", check=SHARE, unused=ANY_OWN_WEIGHTS)
    word_dropout: float = noise(
        AUTO,
        "the share of the decoder's input tokens that are blanked",
        check=SHARE,
        unused={"with a decoder that reads no words": lambda run: run.hparams.mixer == "code-only"},
    )
    label_smoothing: float = noise(
        0.0,
        "0.1 by default for a captioner",
        check=SHARE,
        unused={"with noise-contrastive training": lambda run: run.hparams.negatives_loss == "nce"},
    )
    negatives: int = stepping(1024, "tokens that the sampled softmax draws; 0 is the full one", check=between(0, 10**7))
    negatives_loss: str = stepping(
        "softmax",
        "over those",
        choices=("softmax", "nce"),
        unused=NATIVE_DECODER | {"with `negatives=0`": lambda run: not run.hparams.negatives},
    )
    calibrate: bool = noise(AUTO, "fit the softmax's temperature on held-out texts", unused=NATIVE_DECODER)
    spelling_learning_rate: float = stepping(
        AUTO,
        "by which tokens that are spelt alike learn from each other",
        check=NOT_NEGATIVE,
        unused=NATIVE_DECODER | {"with tokens of one character": lambda run: run.hparams.tokenizer == "characters"},
    )
    latent_size: int = shape(
        AUTO, "numbers in a latent", check=between(1, 2048), needs="latent", config=("latent_size",)
    )
    meaning_size: int = shape(
        AUTO,
        "of those, how many come from the frozen sentence encoder; 0 makes one vector of all that it reads",
        check=between(0, 2047),
        needs="latent",
        unused={"without a pretrained `encoder`": lambda run: not (run.pretrained_encoder or run.has_meaning)},
        config=("meaning_size",),
    )
    meaning_noise: float = latent(
        0.7,
        "its standard deviation",
        check=between(0, 10, above=True),
        unused=WITHOUT_MEANING,
        config=("meaning_noise",),
    )
    no_wording_share: float = latent(
        0.4,
        "of texts decoded from their meaning alone",
        check=SHARE,
        unused=WITHOUT_MEANING,
        config=("no_wording_share",),
    )
    max_texts: int = latent(
        AUTO,
        "to train on; by default as many as the sentence encoder reads in a third of the budget",
        check=between(20, 10**12),
        unused=WITHOUT_MEANING,
    )
    prior_components: int = shape(
        AUTO, "of the fitted prior", check=between(1, 1024), needs="latent", config=("prior_components",)
    )
    prior_spread: float = latent(0.6, "of samples about the prior's centres", check=POSITIVE, config=("prior_spread",))
    free_bits: float = latent(0.0, "unpunished nats in each dimension", check=NOT_NEGATIVE, config=("free_bits",))
    input_noise: float = latent(
        0.0,
        "the share of tokens hidden from the encoder",
        check=SHARE,
        unused={"with a frozen encoder": lambda run: run.pretrained_encoder and run.hparams.encoder_tuning == "frozen"},
        config=("input_noise",),
    )
    no_code_share: float = latent(0.15, "of texts decoded with no code", check=SHARE, config=("no_code_share",))
    mean_code_share: float = latent(AUTO, "of texts decoded from their mean", check=SHARE, config=("mean_code_share",))
    bridge: str = shape(
        "attention",
        "from a captioner's encoder to its decoder",
        choices=("attention", "vector"),
        needs="bridge",
        config=("bridge",),
    )
    grid_size: int = shape(
        4, "cells a side that an image is pooled to", check=between(1, 32), needs="bridge", config=("grid_size",)
    )
    encoder_tuning: str = parts(
        "frozen",
        "of a pretrained encoder",
        choices=TUNING,
        needs="encoder",
        unused={"without a pretrained `encoder`": lambda run: not (run.pretrained_encoder or run.has_meaning)},
    )
    decoder_tuning: str = parts(
        "frozen",
        "of a pretrained decoder; whole by default for a language model or an encoder-decoder",
        choices=TUNING,
        unused={"without a pretrained `decoder`": lambda run: not run.pretrained_decoder},
    )
    frozen_layers: int = parts(
        0,
        "the lowest blocks of an encoder-decoder's encoder, which do not learn; by default more in a short run",
        check=between(0, 1024),
        needs="bridge",
        unused=WITHOUT_SEQ2SEQ,
    )
    instruction: str | None = parts(
        None,
        "words that a pretrained encoder-decoder reads before each source",
        needs="bridge",
        unused=WITHOUT_SEQ2SEQ,
    )
    lora_rank: int = parts(
        8,
        "of each adapter",
        check=between(1, 1024),
        unused={"unless a part is tuned with lora": lambda run: "lora" not in run.tuning},
    )


READING_OPTIONS = options_of(ReadOptions)
TRAINING_OPTIONS = options_of(TrainingArguments, ReadOptions, Hyperparameters)
