"""Tiny random models of each pretrained family, and tokenizers in their manners."""

import torch
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, PreTrainedTokenizerFast

from tests.helpers import BOS, EOS, PAD, texts

_STACK = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 96}
ENCODERS = {
    "bert": _STACK | {"intermediate_size": 24},
    "roberta": _STACK | {"intermediate_size": 24},
    "distilbert": _STACK | {"hidden_dim": 24},
}
DECODERS = {
    "gpt2": _STACK,
    "llama": _STACK | {"intermediate_size": 24, "num_key_value_heads": 1},
    "mistral": _STACK | {"intermediate_size": 24, "num_key_value_heads": 1, "sliding_window": 4},
}


def tiny_config(family, vocab_size, **options):
    ids = {"bos_token_id": BOS, "eos_token_id": EOS, "pad_token_id": PAD}
    return AutoConfig.for_model(family, vocab_size=vocab_size, **(ENCODERS | DECODERS)[family] | ids | options)


def _decoder_tokenizer():
    """As GPT-2's: one special token, last in the vocabulary, which it never adds."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    backend.train_from_iterator(
        texts(300), trainers.BpeTrainer(vocab_size=700, initial_alphabet=alphabet, show_progress=False)
    )
    return PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<|endoftext|>", eos_token="<|endoftext|>")


def _encoder_tokenizer():
    backend = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    backend.normalizer, backend.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    special = ["[CLS]", "[PAD]", "[SEP]", "[UNK]"]
    backend.train_from_iterator(texts(300), trainers.WordPieceTrainer(special_tokens=special, show_progress=False))
    backend.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    return PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="[PAD]", unk_token="[UNK]")


def save_family(family, folder, **options):
    torch.manual_seed(0)
    tokenizer = _decoder_tokenizer() if family in DECODERS else _encoder_tokenizer()
    ids = {name: getattr(tokenizer, name) for name in ("bos_token_id", "eos_token_id", "pad_token_id")}
    config = tiny_config(family, len(tokenizer), **{"initializer_range": 0.2} | ids | options)
    (AutoModelForCausalLM if family in DECODERS else AutoModel).from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
