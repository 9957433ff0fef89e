"""Starting a captioner of text from a pretrained encoder-decoder, and choosing to do so unasked."""

from statistics import fmean

import numpy as np
import regex
from tokenizers import processors
from transformers import PreTrainedTokenizerFast

from ..evaluation.expectation import DEFAULT_SEQ2SEQ, FEW_PAIRS
from ..modeling.errors import InputError
from ..modeling.pretrained import FROM_SCRATCH, frame_of, part_config, seq2seq_tokenizers
from ..modeling.processing import Processor, source_tokenizer_of, tokenizer_of
from ..progress import say
from .dataset import Split
from .sentence_encoders import require_reachable

SAMPLED_PAIRS = 2000
MAX_UNKNOWN = 0.003  # of either side's characters, for the default
UNUSABLE = 0.05
MAX_UNWRITABLE = 0.03  # of the texts to write, for the default

_NOT_LATIN = regex.compile(r"[^\P{L}\p{Latin}]")
_SPACES = regex.compile(r"\p{Zs}")


def default_for(train: Split) -> str | None:
    """A pretrained model, if the pairs are too few to learn a language from and it can read and write them."""
    sources, texts = (train.sample(column, SAMPLED_PAIRS) for column in ("source", "text"))
    if len(np.unique(train.groups)) >= FEW_PAIRS or max(map(_other_scripts, (sources, texts))) > UNUSABLE:
        return None
    require_reachable(DEFAULT_SEQ2SEQ, "encoder")
    written, read = seq2seq_tokenizers(DEFAULT_SEQ2SEQ, part_config(DEFAULT_SEQ2SEQ, "encoder-decoder"))
    unknown = max(unknown_share(sources, read), unknown_share(texts, written))
    if unknown > MAX_UNKNOWN or unwritable_share(texts, written) > MAX_UNWRITABLE:
        return None
    say(f"Pairs are few, so it starts from {DEFAULT_SEQ2SEQ} (310 MB). `encoder='{FROM_SCRATCH}'` needs no download.")
    return DEFAULT_SEQ2SEQ


def _other_scripts(texts: list[str]) -> float:
    """Their share of the characters, which settles most cases without a download."""
    return sum(len(_NOT_LATIN.findall(text)) for text in texts) / sum(map(len, texts))


def unknown_share(texts: list[str], tokenizer: PreTrainedTokenizerFast) -> float:
    """Of the characters, those that it has no token for."""
    backend = tokenizer.backend_tokenizer
    unknown = backend.token_to_id("<unk>")
    tokens = (pair for found in backend.encode_batch(texts) for pair in zip(found.ids, found.offsets, strict=True))
    return sum(end - start for token, (start, end) in tokens if token == unknown) / sum(map(len, texts))


def unwritable_share(texts: list[str], tokenizer: PreTrainedTokenizerFast) -> float:
    """Of the texts, those that its tokens do not give back. T5 has none for a brace or a line break."""
    backend = tokenizer.backend_tokenizer
    again = backend.decode_batch([found.ids for found in backend.encode_batch_fast(texts)])
    return fmean(_SPACES.sub("", text) != _SPACES.sub("", back) for text, back in zip(texts, again, strict=True))


def check_coverage(name: str, train: Split, processor: Processor) -> None:
    for column, tokenizer in (("source", source_tokenizer_of(processor)), ("text", tokenizer_of(processor))):
        if (unknown := unknown_share(train.sample(column, SAMPLED_PAIRS), tokenizer)) > UNUSABLE:
            raise InputError(
                f"{name} has no tokens for {unknown:.0%} of the characters in the {column}s. "
                "Give `init` a model of their language, or leave it out."
            )
    if (share := unwritable_share(train.sample("text", SAMPLED_PAIRS), tokenizer_of(processor))) > MAX_UNWRITABLE:
        say(f"{share:.0%} of the texts have characters or line breaks that {name} cannot write. It leaves those out.")


def set_instruction(reader: PreTrainedTokenizerFast, instruction: str) -> None:
    """The tokenizer adds it to every source, so no caller needs to know of it."""
    backend, (before, after) = reader.backend_tokenizer, frame_of(reader)
    ids = {"before": before + backend.encode(instruction, add_special_tokens=False).ids, "after": after}
    parts = [{"id": name, "ids": own, "tokens": [*map(backend.id_to_token, own)]} for name, own in ids.items()]
    backend.post_processor = processors.TemplateProcessing(single="before $A after", special_tokens=parts)
