"""A whole short run of the training loop, with its share of full-softmax steps and without the closing evaluation."""

import time
from typing import NamedTuple

import torch
from accelerate import Accelerator

from hf_textvae.progress import quietly
from hf_textvae.training.arguments import given_options, parse_arguments
from hf_textvae.training.budget import Budget
from hf_textvae.training.dataset import RUN_FORMAT
from hf_textvae.training.tasks import TASKS
from hf_textvae.training.trainer import Trainer
from hf_textvae_options import TRAINING_OPTIONS


class Pace(NamedTuple):
    tokens: int
    seconds: float
    cpu_seconds: float


def short_run(data, options, recipe=None):
    args = parse_arguments(given_options(options, recipe), TRAINING_OPTIONS)
    task = TASKS[args.task](args, Budget(args, torch.device("cpu")))
    with quietly():
        task.read_data(data, None, RUN_FORMAT)
        task.prepare(None)
        loop = Trainer(task, Accelerator(cpu=True))
        loop._evaluate_if_due = lambda: None  # the peers evaluate nothing either
        started = time.process_time()
        loop.train(save=lambda: None)
    return Pace(loop.state.tokens, loop.state.training_seconds, time.process_time() - started)
