"""Starting a captioner of text from a pretrained encoder-decoder, and choosing to do so unasked."""

import numpy as np
from tokenizers import processors
from transformers import PreTrainedTokenizerFast

from ..modeling.errors import InputError
from ..modeling.pretrained import FROM_SCRATCH, frame_of, part_config, seq2seq_tokenizers
from ..modeling.processing import Processor, source_tokenizer_of, tokenizer_of
from ..progress import say
from .dataset import Split
from .sentence_encoders import require_reachable

DEFAULT_SEQ2SEQ = "google/flan-t5-small"
FEW_PAIRS = 10_000
SAMPLED_PAIRS = 2000
MAX_UNKNOWN = 0.003  # of either side's characters, for the default
UNUSABLE = 0.05
MAX_UNWRITABLE = 0.03  # of the texts to write, for the default


def default_for(train: Split) -> str | None:
    """A pretrained model, if the pairs are too few to learn a language from and it can read and write them."""
    if len(np.unique(train.groups)) >= FEW_PAIRS:
        return None
    require_reachable(DEFAULT_SEQ2SEQ, "encoder")
    written, read = seq2seq_tokenizers(DEFAULT_SEQ2SEQ, part_config(DEFAULT_SEQ2SEQ, "encoder-decoder"))
    unknown, unwritable = unknown_shares(train.sample("text", SAMPLED_PAIRS), written)
    unread, _ = unknown_shares(train.sample("source", SAMPLED_PAIRS), read)
    if max(unknown, unread) > MAX_UNKNOWN or unwritable > MAX_UNWRITABLE:
        return None
    say(f"Pairs are few, so it starts from {DEFAULT_SEQ2SEQ} (310 MB). `encoder='{FROM_SCRATCH}'` needs no download.")
    return DEFAULT_SEQ2SEQ


def unknown_shares(texts: list[str], tokenizer: PreTrainedTokenizerFast) -> tuple[float, float]:
    """Of the characters that it has no token for, and of the texts that have any."""
    backend, lost = tokenizer.backend_tokenizer, []
    unknown = backend.token_to_id("<unk>")
    for found in backend.encode_batch(texts):
        pairs = zip(found.ids, found.offsets, strict=True)
        lost.append(sum(end - start for token, (start, end) in pairs if token == unknown))
    return sum(lost) / sum(map(len, texts)), float(np.mean(np.array(lost) > 0))


def check_coverage(name: str, train: Split, processor: Processor) -> None:
    for column, tokenizer in (("source", source_tokenizer_of(processor)), ("text", tokenizer_of(processor))):
        characters, texts = unknown_shares(train.sample(column, SAMPLED_PAIRS), tokenizer)
        if characters > UNUSABLE:
            raise InputError(
                f"{name} has no tokens for {characters:.0%} of the characters in the {column}s. "
                f"Give `init` a model of their language, or leave it out."
            )
        if column == "text" and texts > MAX_UNWRITABLE:
            say(f"{name} has no tokens for some characters in {texts:.0%} of the texts, and will never write those.")


def set_instruction(reader: PreTrainedTokenizerFast, instruction: str) -> None:
    """The tokenizer adds it to every source, so no caller needs to know of it."""
    backend, (before, after) = reader.backend_tokenizer, frame_of(reader)
    ids = {"before": before + backend.encode(instruction, add_special_tokens=False).ids, "after": after}
    parts = [{"id": name, "ids": own, "tokens": [*map(backend.id_to_token, own)]} for name, own in ids.items()]
    backend.post_processor = processors.TemplateProcessing(single="before $A after", special_tokens=parts)
