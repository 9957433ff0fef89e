"""Our loop with its defaults for so many seconds, without the steps that follow training: the peer has none either."""

import torch
from accelerate import Accelerator

from hf_textvae.progress import quietly
from hf_textvae.training.arguments import parse_arguments
from hf_textvae.training.budget import Budget
from hf_textvae.training.dataset import RUN_FORMAT
from hf_textvae.training.tasks import TASKS
from hf_textvae.training.trainer import Trainer
from hf_textvae_options import TRAINING_OPTIONS

from .material import NAME


class TrainingAlone(Budget):
    finishing_seconds = 0.0


def train(folder, seconds, **options):
    args = parse_arguments({"task": "caption", "init": NAME, "minutes": seconds / 60} | options, TRAINING_OPTIONS)
    task = TASKS[args.task](args, TrainingAlone(args, torch.device("cpu")))
    with quietly():
        task.read_data(folder, None, RUN_FORMAT)
        task = task.specialised()
        task.prepare(None)
        trainer = Trainer(task, Accelerator(cpu=True))
        trainer.evaluate = lambda: None
        trainer.train(save=lambda: None)
    task.tuning.finish()
    return task.model, task.start.processor, trainer.state.step
