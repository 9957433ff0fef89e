"""What each process does in `test_processes.py`."""

import os
import signal
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from accelerate import Accelerator
from safetensors.torch import save_file

import hf_textvae
from hf_textvae.data.dataset import Examples, TokenRows
from hf_textvae.training.losses import text_loss
from hf_textvae.training.train import Stopped
from hf_textvae.training.trainer import Trainer, compute_gradients
from tests.helpers import EOS, PAD, TINY, random_vae, texts


def gradients():
    """Of groups that do not divide evenly; one has a single text."""
    lengths = np.array([2, 7, 3, 3, 5, 9])
    examples = Examples(TokenRows(3 + np.arange(29) % 9, lengths.cumsum() - lengths, lengths, EOS, PAD))
    model = random_vae(no_code_share=0.0).train()
    with patch.object(
        hf_textvae.Posterior, "sample", lambda self: self.mean + self.logvar
    ):  # each process has its own noise
        compute_gradients(
            Accelerator(cpu=True),
            model,
            [np.arange(5), np.array([5])],
            29,
            lambda rows: text_loss(model, examples.batch(rows, model.device), 1.0),
        )
    return {name: parameter.grad for name, parameter in model.named_parameters()}


def main(folder, rank):
    save_file(gradients(), folder / f"gradients{rank}")
    options = TINY | {"steps": 22, "dropout": 0.1, "spelling_learning_rate": 0.01, "quiet": False}
    hf_textvae.train(texts(120), folder / "whole", **options)
    step = Trainer.training_step

    def interrupted(self):
        step(self)
        if self.state.step == 5 and rank == 1:
            signal.raise_signal(signal.SIGTERM)

    try:
        with patch.object(Trainer, "training_step", interrupted):
            hf_textvae.train(texts(120), folder / "broken", **options)
    except Stopped:
        hf_textvae.train(texts(120), folder / "broken", resume=True, **options)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(os.environ["RANK"]))
