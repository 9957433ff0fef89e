"""Marian models are published with SentencePiece files alone. These are the same as fast tokenizers."""

from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import MarianTokenizer, PreTrainedTokenizerFast
from transformers.convert_slow_tokenizer import import_protobuf

LAST_RESORT = -1000.0  # the log-probability of a piece that only the other side's model has


def fast_marian_tokenizer(stock: MarianTokenizer, for_targets: bool) -> PreTrainedTokenizerFast:
    """The two sides split words by a model each, and usually number the pieces by one vocabulary."""
    proto: Any = import_protobuf().ModelProto()
    proto.ParseFromString((stock.spm_target if for_targets else stock.spm_source).serialized_model_proto())
    scores = {piece.piece: piece.score for piece in proto.pieces}
    vocabulary = stock.target_encoder if for_targets and stock.separate_vocabs else stock.encoder
    pieces = [(piece, scores.get(piece, LAST_RESORT)) for piece in sorted(vocabulary, key=vocabulary.get)]
    backend = Tokenizer(models.Unigram(pieces, vocabulary[stock.unk_token]))
    charsmap = proto.normalizer_spec.precompiled_charsmap
    steps = [normalizers.Precompiled(charsmap)] if charsmap else []
    backend.normalizer = normalizers.Sequence([*steps, normalizers.Strip(), normalizers.Replace(Regex(" +"), " ")])
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    backend.post_processor = processors.TemplateProcessing(
        single=["$A", stock.eos_token], special_tokens=[(stock.eos_token, vocabulary[stock.eos_token])]
    )
    backend.add_tokens([AddedToken(code, normalized=False) for code in stock.supported_language_codes])
    names = {name: getattr(stock, name) for name in ("eos_token", "pad_token", "unk_token")}
    return PreTrainedTokenizerFast(tokenizer_object=backend, **names)
