"""The options of `textvae baseline`: some of those of `train`, and a few of their own."""

from dataclasses import replace

from .option import Option, between
from .training import BUDGETS, POSITIVE, READING_OPTIONS, TRAINING_OPTIONS


def _from_training(*names: str) -> dict[str, Option]:
    return {name: replace(TRAINING_OPTIONS[name], needs=None) for name in names}


_COUNT = between(1, 4096)

NGRAM_OPTIONS = {
    "order": Option("tokens in the longest n-gram; past 5, words gain next to nothing", int, 5, check=between(1, 16)),
    **_from_training("tokenizer", "vocab_size", "max_length", "seed", "license", "language", *READING_OPTIONS),
}
LSA_OPTIONS = {
    "size": Option("numbers in a vector", int, 128, check=_COUNT),
    "min_count": Option("words in fewer texts are left out", int, 2, check=POSITIVE),
    **_from_training("seed", *READING_OPTIONS),
}
WORD2VEC_OPTIONS = LSA_OPTIONS | {
    "algorithm": Option("to train by", default="cbow", choices=("cbow", "skip-gram")),
    "window": Option("words on each side", int, 8, check=_COUNT),
    "epochs": Option("5 by default, and up to 30 on little text", int, check=_COUNT),
    "min_count": Option("rarer words are left out; 5 by default, or 2 on little text", int, check=POSITIVE),
    "threads": Option("only one repeats exactly; torch's number by default", int, check=_COUNT),
}
AUTOENCODER_OPTIONS = {
    "kind": Option("of autoencoder", default="deep", choices=("plain", "deep", "denoising", "variational")),
    "binary": Option("make each number of the code a bit", bool, False),
    "noise": Option("its deviation, for denoising; the data's own by default", float, check=POSITIVE),
    **_from_training(*BUDGETS, "seed", "device", "checkpoint_seconds", "learning_rate"),
    "minutes": replace(TRAINING_OPTIONS["minutes"], help="the most that the whole command takes; 3 by default"),
    "latent_size": Option("numbers in a code; 30 by default, or half of a short row", int, check=between(1, 2**16)),
    "rate": Option("nats in a variational code; one for each number by default", float, check=POSITIVE),
    "muon_learning_rate": Option("of the matrices", float, 0.03, check=POSITIVE),
    "weight_decay": Option("of the matrices", float, 0.01, check=between(0, 10)),
}
