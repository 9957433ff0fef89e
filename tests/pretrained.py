"""Tiny random models of each pretrained family, and tokenizers in their manners."""

import torch
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoModelForSeq2SeqLM, PreTrainedTokenizerFast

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
_BART = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 2, "max_position_embeddings": 96}
_BART |= {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in (("ffn_dim", 24), ("attention_heads", 2))
}
_T5 = {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 2, "num_heads": 2}
SEQ2SEQ = {
    "t5": ("t5", _T5),
    "flan-t5": ("t5", _T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
    "bart": ("bart", _BART | {"init_std": 0.2}),
    "marian": ("marian", _BART | {"init_std": 0.2, "scale_embedding": True}),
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


def _save_seq2seq(family, folder):
    """T5 has a token for each blank, BART one for all, and Marian none. Only BART starts a text with a token."""
    kind, shape = SEQ2SEQ[family]
    blanks = {"t5": [f"<extra_id_{number}>" for number in range(4)], "bart": ["<mask>"], "marian": []}[kind]
    backend = Tokenizer(models.BPE(unk_token="<unk>"))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    special = ["<s>", "</s>", "<pad>", "<unk>", *blanks]
    backend.train_from_iterator(texts(300), trainers.BpeTrainer(special_tokens=special, show_progress=False))
    template = "<s> $A </s>" if kind == "bart" else "$A </s>"
    backend.post_processor = processors.TemplateProcessing(template, special_tokens=[("<s>", BOS), ("</s>", EOS)])
    names = {"eos_token": "</s>", "pad_token": "<pad>", "unk_token": "<unk>"}
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, **names | ({"mask_token": "<mask>"} if kind == "bart" else {})
    )
    ids = {"eos_token_id": EOS, "pad_token_id": PAD, "decoder_start_token_id": EOS if kind == "bart" else PAD}
    ids |= {"forced_eos_token_id": None} if kind != "t5" else {}
    model = AutoModelForSeq2SeqLM.from_config(AutoConfig.for_model(kind, vocab_size=len(tokenizer), **shape | ids))
    if family == "flan-t5":
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight) / 4)
    if family == "marian":
        model.final_logits_bias.normal_()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def save_family(family, folder, **options):
    torch.manual_seed(0)
    if family in SEQ2SEQ:
        return _save_seq2seq(family, folder)
    tokenizer = _decoder_tokenizer() if family in DECODERS else _encoder_tokenizer()
    ids = {name: getattr(tokenizer, name) for name in ("bos_token_id", "eos_token_id", "pad_token_id")}
    config = tiny_config(family, len(tokenizer), **{"initializer_range": 0.2} | ids | options)
    (AutoModelForCausalLM if family in DECODERS else AutoModel).from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
