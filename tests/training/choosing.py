"""The defaults that a run would choose, without its data or its models."""

from types import SimpleNamespace

import torch

from hf_textvae.training.arguments import given_options, parse_arguments
from hf_textvae.training.budget import Budget
from hf_textvae.training.tasks import TASKS
from hf_textvae_options import TRAINING_OPTIONS


def arguments(options, recipe=None):
    return parse_arguments(given_options(options, recipe), TRAINING_OPTIONS)


def hyperparameters(size, options, recipe=None, vocab_size=1000):
    args = arguments(options, recipe)
    task = TASKS[args.task](args, Budget(args, torch.device("cpu")))
    vocabulary = {"tokenizer": args.overrides.get("tokenizer", "bpe"), "vocab_size": vocab_size, "max_length": 512}
    encoder = None if args.encoder in ("scratch", "meaning") else args.encoder
    task.start = SimpleNamespace(encoder=encoder, decoder=args.decoder, vocabulary=vocabulary, fixed={}, model=None)
    task.start.sentence_encoder = args.encoder == "meaning"
    task._sentence_encoder, task.max_texts = SimpleNamespace(config=SimpleNamespace(hidden_size=384)), size.texts
    task.size = size
    return task.choose_hyperparameters(flops=6e10)
