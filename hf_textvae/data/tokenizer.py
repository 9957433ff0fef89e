"""Training a tokenizer on the user's texts. Each one starts a text with BOS and never appends an end token."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import chain

import numpy as np
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

from hf_textvae_runtime.errors import InputError

from ..modeling.tokenization import drop_broken_characters
from .table import Table

MAX_TEXTS = 200_000  # more would hardly change the merges

# Padding is not id 0, which beam search takes to mean that there is no padding token.
BOS, EOS, PAD = SPECIAL_TOKENS = ("<|start|>", "<|end|>", "<|pad|>")
UNKNOWN_WORD = " <unk>"
SMALLEST_BPE_VOCABULARY = 256 + len(SPECIAL_TOKENS)

# Placeholders such as <unk>, words with their marks, contractions, digits, punctuation, space. A special token
# spans three pieces, so no merge can spell one.
PIECES = r" ?<\p{L}{1,16}>| ?[\p{L}\p{M}]{1,48}|'\p{L}{1,3}| ?\p{N}{1,4}| ?[^\s\p{L}\p{M}\p{N}]{1,16}|\s"


def tokenizer_for(
    table: Table, rows: np.ndarray, kind: str, vocab_size: int | None, max_length: int, columns: list[str] | None = None
) -> PreTrainedTokenizerFast:
    """Trained on those rows, by default with their sources. The vocabulary's default size grows with the text."""
    columns = columns or table.tokenized_columns
    if vocab_size is None:
        characters = sum(len(text) for column in columns for text in table.values(column, rows))
        vocab_size = default_vocab_size(characters) if kind == "bpe" else 30_000
    if kind != "words" and vocab_size < SMALLEST_BPE_VOCABULARY:
        raise InputError(
            f"`vocab_size` is {vocab_size}; the bytes alone need {SMALLEST_BPE_VOCABULARY}. Give at least that."
        )
    sample = rows[:: -(-len(rows) // MAX_TEXTS)]
    texts = chain.from_iterable(table.values(column, sample) for column in columns)
    return train_tokenizer(texts, kind, vocab_size, max_length)


def default_vocab_size(characters: int) -> int:
    return int(np.clip(round(4 * math.sqrt(characters), -2), 600, 8000))


def train_tokenizer(texts: Iterable[str], kind: str, vocab_size: int, max_length: int) -> PreTrainedTokenizerFast:
    """`kind` is `bpe`, `words` or `characters`; `vocab_size` is an upper limit."""
    backend = {"bpe": _byte_pairs, "words": _words, "characters": _characters}[kind](texts, vocab_size)
    drop_broken_characters(backend)
    backend.post_processor = processors.TemplateProcessing(single=f"{BOS} $A", special_tokens=[(BOS, 0)])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token=BOS,
        eos_token=EOS,
        pad_token=PAD,
        model_max_length=max_length,
        model_input_names=["input_ids", "attention_mask"],
        padding_side="left",
        split_special_tokens=True,  # a special token typed in a text is text
        clean_up_tokenization_spaces=False,
    )


def _byte_pairs(texts: Iterable[str], vocab_size: int) -> Tokenizer:
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(PIECES), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        min_frequency=3,
        special_tokens=list(SPECIAL_TOKENS),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(texts, trainer)
    return backend


def _words(texts: Iterable[str], vocab_size: int) -> Tokenizer:
    # Each word carries its leading space, or the text-generation pipeline would glue the continuation to the prompt.
    counts = Counter(f" {word}" for text in texts for word in text.split())
    backend = Tokenizer(models.WordLevel(_vocabulary([UNKNOWN_WORD], counts, vocab_size), unk_token=UNKNOWN_WORD))
    backend.normalizer = normalizers.Sequence(
        [normalizers.Strip(), normalizers.Replace(Regex(r"\s+"), " "), normalizers.Prepend(" ")]
    )
    backend.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_next")
    backend.decoder = decoders.Fuse()
    return backend


def _characters(texts: Iterable[str], vocab_size: int) -> Tokenizer:
    counts = Counter(character for text in texts for character in text)
    vocabulary = _vocabulary([f"<0x{byte:02X}>" for byte in range(256)], counts, vocab_size)
    backend = Tokenizer(models.BPE(vocabulary, merges=[], byte_fallback=True))
    backend.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    return backend


def _vocabulary(fixed: list[str], counts: Counter[str], size: int) -> dict[str, int]:
    tokens = dict.fromkeys([*SPECIAL_TOKENS, *fixed, *(token for token, _ in counts.most_common())])
    return {token: index for index, token in enumerate(list(tokens)[: max(size, len(SPECIAL_TOKENS) + len(fixed))])}
