"""A whole short run of the training loop, with its share of full-softmax steps and without the closing evaluation."""

import time
from typing import NamedTuple

import torch
from accelerate import Accelerator

from hf_textvae.progress import quietly
from hf_textvae.training.budget import Budget
from hf_textvae.training.corpus import read_corpus
from hf_textvae.training.loop import Loop
from hf_textvae.training.preparation import prepare
from hf_textvae.training.settings import Settings
from hf_textvae.training.text_lesson import TextLesson


class Pace(NamedTuple):
    tokens: int
    seconds: float
    cpu_seconds: float


def short_run(data, options, recipe=None):
    settings = Settings.from_options(options, recipe)
    budget = Budget(settings, torch.device("cpu"))
    with quietly():
        run = prepare(read_corpus(data, None, settings), settings, budget, 1.0, None)
        loop = Loop(TextLesson(run), Accelerator(cpu=True), budget)
        loop.monitor.check, loop.monitor.steer = lambda *_: {}, lambda _: None  # the peers evaluate nothing either
        started = time.process_time()
        loop.train(save=lambda: None)
    return Pace(loop.state.tokens, loop.state.training_seconds, time.process_time() - started)
