"""A fresh editor: a native one, or a pretrained encoder-decoder when the texts are too few to learn a language from."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from ..data.spans import is_word, words_of
from ..data.tokenizer import default_vocab_size, train_tokenizer
from ..inference.editing.blanks import MAX_BLANKS
from ..inference.editing.editor import Editor, Markup
from ..inference.editing.word_classifier import WordClassifier
from ..modeling.captioner import CaptionerModel
from ..modeling.pretrained import FROM_SCRATCH, ROLES, frame_of, seq2seq_tokenizer
from ..modeling.seq2seq import PretrainedSeq2SeqModel
from ..progress import say
from .defaults import Plan
from .model_init import public_name
from .sentence_encoders import MAX_FOREIGN_SHARE, foreign_share, require_reachable

DEFAULT_EDITOR = ROLES["encoder-decoder"][1]
MAX_TOKENIZER_TEXTS = 100_000
POSITIONS = 1024  # for the longest sentence, were every byte a token
CUE_WORDS = 3
NO_EDITOR = "none"
MIN_SECONDS_FOR_PRETRAINED = 90  # of the whole command; with fewer it would take hardly a step
FEW_CHARACTERS = 400_000  # about 8,000 short sentences


@dataclass
class EditorChoice:
    name: str  # a pretrained model's, or `FROM_SCRATCH` or `NO_EDITOR`
    pretrained: Editor | None = None

    @property
    def is_wanted(self) -> bool:
        return self.name != NO_EDITOR

    @property
    def data_was_counted(self) -> bool:
        """A model from a folder could know anything."""
        return not (self.pretrained and Path(self.name).expanduser().exists())

    @property
    def public_name(self) -> str | None:
        return public_name(self.name, "EDITOR") if self.pretrained else self.name


def choose_editor(asked: str | None, texts: list[str], has_meaning: bool, seconds: float | None) -> EditorChoice:
    """Loads a pretrained one now, so that it fails before any long work. A plain VAE downloads nothing unasked."""
    has_time = (seconds or math.inf) >= MIN_SECONDS_FOR_PRETRAINED
    name = asked or (default_for(texts) if has_meaning and has_time else FROM_SCRATCH)
    return EditorChoice(name, None if name in (FROM_SCRATCH, NO_EDITOR) else pretrained_editor(name))


def default_for(texts: list[str]) -> str:
    if not 0 < sum(map(len, texts)) <= FEW_CHARACTERS:
        return FROM_SCRATCH
    require_reachable(DEFAULT_EDITOR, "editor")
    tokens = seq2seq_tokenizer(DEFAULT_EDITOR).get_vocab()
    words = {token[1:].lower(): number for token, number in tokens.items() if token.startswith("▁")}
    if foreign_share(texts, words) > MAX_FOREIGN_SHARE:
        return FROM_SCRATCH
    say(f"The editor starts from {DEFAULT_EDITOR} (240 MB), as texts are few. `editor='scratch'` needs no download.")
    return DEFAULT_EDITOR


def native_tokenizer(sentences: list[str]) -> Tokenizer:
    size = default_vocab_size(sum(map(len, sentences)))
    sample = sentences[:: math.ceil(len(sentences) / MAX_TOKENIZER_TEXTS)]
    return train_tokenizer(sample, "bpe", size, POSITIONS).backend_tokenizer


def native_editor(tokenizer: Tokenizer, values: int, plan: Plan, dropout: float) -> Editor:
    """Blanks and cues are tokens past the tokenizer's, which no text can spell."""
    size, shape = tokenizer.get_vocab_size(), plan.shape
    stack = {
        "vocab_size": size + MAX_BLANKS + values,
        "hidden_size": shape.width,
        "num_attention_heads": shape.width // 32,
        "max_position_embeddings": POSITIONS,
        "dropout": dropout,
    }
    model = CaptionerModel.from_encoder_decoder_pretrained(
        stack | {"num_hidden_layers": shape.encoder_layers}, stack | {"num_hidden_layers": shape.decoder_layers}
    )
    config = model.config.decoder
    markup = Markup(
        start=[config.bos_token_id],
        before=[config.bos_token_id],
        after=[],
        blanks=list(range(size, size + MAX_BLANKS)),
        cues=[[size + MAX_BLANKS + value] for value in range(values)],
        end=config.eos_token_id,
        pad=config.pad_token_id,
    )
    return Editor(model, tokenizer, markup)


def pretrained_editor(name: str) -> Editor:
    """With no cues yet. Blanks are the tokens that it was pretrained to fill, if it has any."""
    model, tokenizer = PretrainedSeq2SeqModel.from_seq2seq_pretrained(name), seq2seq_tokenizer(name)
    head = model.get_output_embeddings()
    for weight in model.parameters():  # only attention learns, which makes a step quicker
        weight.requires_grad_(max(weight.shape) <= head.in_features)
    before, after = frame_of(tokenizer)
    vocabulary, spare = tokenizer.get_vocab(), tokenizer.mask_token or tokenizer.unk_token
    markup = Markup(
        start=[model.config.decoder.decoder_start_token_id, *before],
        before=before,
        after=after,
        blanks=[vocabulary.get(f"<extra_id_{number}>") or vocabulary[spare] for number in range(MAX_BLANKS)],
        cues=[],
        end=tokenizer.eos_token_id,
        pad=model.config.decoder.pad_token_id,
    )
    return Editor(model, tokenizer.backend_tokenizer, markup)


def with_cues(editor: Editor, sentences: list[str], classifier: WordClassifier) -> Editor:
    """Each value's most telling words. They mean something to a pretrained model from the start; a name may not."""
    counts = Counter(word.lower() for sentence in sentences[:MAX_TOKENIZER_TEXTS] for word in words_of(sentence))
    words = [word for word, _ in counts.most_common(2000) if is_word(word)]
    scores = classifier.scores(words) - classifier.bias
    cues = [", ".join(words[place] for place in np.argsort(-own)[:CUE_WORDS]) + ":" for own in scores.T]
    encoded = editor.tokenizer.encode_batch_fast(cues, add_special_tokens=False)
    return replace(editor, markup=replace(editor.markup, cues=[cue.ids for cue in encoded]))
