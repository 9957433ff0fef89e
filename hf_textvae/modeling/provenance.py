"""What ties a config to its weights, its tokenizers and the data that they were trained on."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from .configuration import VersionedConfig
from .errors import InputError
from .processing import Processor
from .summary import TrainingSummary

SAMPLED_WEIGHTS = 1024  # of each tensor; training moves them all, and a sample is quick enough to check on every use
TRAINING_HASHES = "training_hashes.npy"  # in the folder `run`


@dataclass
class Provenance:
    """Kept in `config.provenance`. It holds digests and counts, and nothing from which a text could be found."""

    weights: list[str] = field(default_factory=list)  # their digest, and those after casts to float16
    results: str = ""  # names the figures, prior, calibration and card that go with them
    weights_changed: bool = False  # since the run that measured them
    vocabularies: dict[str, tuple[int, str]] = field(default_factory=dict)  # each tokenizer's size and digest
    personal_data: dict[str, int] = field(default_factory=dict)  # training texts that hold each kind
    data_was_counted: bool = False  # all that the weights were ever trained on
    training_hashes: str | None = None  # the digest of that file
    hashes_are_complete: bool = False
    hashes_lack_marks: bool = False  # some were made without vowel signs and accents

    def add_data(self, personal_data: dict[str, int], was_counted: bool = True) -> None:
        """The larger of each count, and not their sum: the texts may be the same."""
        self.personal_data = dict(Counter(self.personal_data) | Counter(personal_data))
        self.data_was_counted &= was_counted

    @classmethod
    def of(cls, config: VersionedConfig) -> Self:
        return cls(**config.provenance or {})

    @classmethod
    @contextmanager
    def editing(cls, config: VersionedConfig) -> Iterator[Self]:
        provenance = cls.of(config)
        yield provenance
        config.provenance = asdict(provenance)


def short_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def weights_digest(weights: Iterable[Tensor], *casts: torch.dtype) -> str:
    """The same on any device, in float32 and bfloat16, and whatever the weights' names and order."""
    samples = [weight.detach().flatten()[:: (weight.numel() // SAMPLED_WEIGHTS) | 1] for weight in weights]
    gathered = torch.cat([sample.to(samples[0].device) for sample in samples]).cpu()
    rounded = reduce(Tensor.to, casts, gathered).bfloat16().view(torch.int16).split([len(sample) for sample in samples])
    return short_digest(b"".join(sorted(sample.numpy().tobytes() for sample in rounded)))


def weights_digests(weights: list[Tensor]) -> list[str]:
    """Any chain of casts between the usual precisions rounds as one of these does."""
    chains = [(), (torch.float16,), (torch.bfloat16, torch.float16)]
    return [weights_digest(weights, *casts) for casts in chains if weights]


def results_name(config: dict[str, Any]) -> str:
    """Of a config as it is saved. One without provenance is known by its run's figures."""
    figures = (config.get("training_summary") or {}).get("held_out")
    return (config.get("provenance") or {}).get("results") or short_digest(json.dumps(figures, sort_keys=True).encode())


def has_same_results(config: VersionedConfig, config_file: str | Path | None) -> bool:
    try:
        return results_name(json.loads(Path(config_file or "").read_bytes())) == Provenance.of(config).results
    except (OSError, ValueError, AttributeError):
        return False


def provenance_of_old_checkpoint(config: VersionedConfig, folder: Path | None) -> Provenance:
    """For one that was saved without any. Its files are taken to belong together."""
    provenance = Provenance(results=results_name(config.to_dict()))
    hashes = folder and folder / "run" / TRAINING_HASHES
    if hashes and hashes.is_file() and not config.is_encoder_decoder:  # a captioner's were not of its sources
        provenance.training_hashes = short_digest(hashes.read_bytes())
        provenance.hashes_are_complete = not TrainingSummary.of(config).init
        provenance.hashes_lack_marks = True
    return provenance


def _tokenizers(processor: Processor) -> dict[str, Any]:
    names = [name for name in ("tokenizer", "encoder_tokenizer") if hasattr(processor, name)]
    return {name: getattr(processor, name) for name in names} or {"tokenizer": processor}


def vocabulary_digest(tokenizer: PreTrainedTokenizerFast, size: int | None = None) -> str:
    """Of its first `size` tokens, so that it still holds when tokens are added."""
    tokens = [token for token, _ in sorted(tokenizer.get_vocab().items(), key=lambda item: item[1])]
    return short_digest("\n".join(tokens[:size]).encode())[:12]


def vocabularies_of(processor: Processor) -> dict[str, tuple[int, str]]:
    return {name: (len(tokenizer), vocabulary_digest(tokenizer)) for name, tokenizer in _tokenizers(processor).items()}


def check_tokenizers(config: VersionedConfig, processor: Processor, where: str) -> None:
    known = Provenance.of(config).vocabularies or _vocabulary_in_protocol(config)
    for name, tokenizer in _tokenizers(processor).items():
        part = config.get_text_config(decoder=True)
        part = getattr(config, "encoder", part) if name == "encoder_tokenizer" else part
        if name in known and vocabulary_digest(tokenizer, known[name][0]) != known[name][1]:
            raise InputError(
                f"The {name} of {where} is not the one that its weights were trained with. "
                "Take tokenizer.json and model.safetensors from the same model."
            )
        if name == "tokenizer" and tokenizer.eos_token_id != part.eos_token_id:
            raise InputError(f"The `eos_token` of {where} is not the one that it was trained with. Change it back.")
        if len(tokenizer) > part.vocab_size:
            raise InputError(
                f"The {name} of {where} has {len(tokenizer):,} tokens, and its weights have {part.vocab_size:,}. "
                "After adding tokens, call `resize_token_embeddings(len(tokenizer))`."
            )


def _vocabulary_in_protocol(config: VersionedConfig) -> dict[str, tuple[int, str]]:
    """All that a checkpoint without provenance says of its tokenizer."""
    protocol = (TrainingSummary.of(config).held_out or {}).get("protocol", "")
    found = re.search(r"(\d+) tokens, sha256 (\w+)", protocol)
    return {"tokenizer": (int(found[1]), found[2])} if found else {}
