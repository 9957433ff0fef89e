"""A new kind of run needs a class and a row of `TASKS`, as CONTRIBUTING.md says, and nothing else."""

import json

import numpy as np
import pytest

import hf_textvae
from hf_textvae import DecoderConfig, DecoderForCausalLM, InputError, LanguageModel
from hf_textvae.data.tokenizer import tokenizer_for
from hf_textvae.inference.devices import seeded
from hf_textvae.inference.scoring import sequence_losses
from hf_textvae.publishing.saving import write_model
from hf_textvae.training.dataset import read_dataset
from hf_textvae.training.losses import text_loss
from hf_textvae.training.model_init import sampling_config
from hf_textvae.training.tasks import TASKS
from hf_textvae.training.tasks.base import GradientTask
from hf_textvae.training.tasks.language_model import LanguageModelTask
from hf_textvae_options import OptimizerConfig
from tests.helpers import texts, write_lines

STEPS = 30


class ShortTextsFirst(LanguageModelTask):
    """Changes one thing about a task that exists."""

    def batches(self, epoch):
        lengths = self.dataset.train.examples.texts.lengths
        return sorted(super().batches(epoch), key=lambda groups: lengths[np.concatenate(groups)].mean())


class FromNothing(GradientTask):
    """Has only the methods that the trainer cannot do without."""

    def read_data(self, data, validation, run_format):
        self.dataset = read_dataset(data, validation, self.args)
        return self.dataset.digest

    def prepare(self, resumed):
        train = self.dataset.train
        self.tokenizer = tokenizer_for(train.table, train.rows, "words", 500, 64)
        self.dataset.tokenize(self.tokenizer, 64)
        with seeded(self.args.seed):
            config = DecoderConfig(vocab_size=len(self.tokenizer), hidden_size=32, num_hidden_layers=1)
            self.model = DecoderForCausalLM(config).to(self.budget.device)
        self.model.generation_config = sampling_config(self.model, self.tokenizer, train.examples.texts)
        self.hparams = OptimizerConfig(weight_decay=0.0, max_epochs=100, rate=0.0)

    def batches(self, epoch):
        order = np.random.default_rng([self.args.seed, epoch]).permutation(len(self.dataset.train.rows))
        return [[rows] for rows in np.array_split(order, 10)]

    def loss(self, rows, progress, kl_weight):
        return text_loss(self.model, self.dataset.train.examples.batch(rows, self.model.device), kl_weight)

    def held_out_losses(self):
        return float(sequence_losses(self.model, self.dataset.held_out.examples).mean()), 0.0

    def save(self, folder):
        self.figures = {"nats": self.held_out_losses()[0]}
        write_model(self.model, self.tokenizer, self.dataset.training_hashes(), folder)


@pytest.fixture(params=[ShortTextsFirst, FromNothing])
def toy(request, monkeypatch):
    """Registers the task, and returns the epochs that the trainer asked it for."""
    epochs = []

    class Toy(request.param):
        def batches(self, epoch):
            epochs.append(epoch)
            return super().batches(epoch)

    monkeypatch.setitem(TASKS, "toy", Toy)
    return epochs


def check_it_learnt_and_loads(folder):
    history = [json.loads(line) for line in (folder / "run" / "history.jsonl").read_text().splitlines()]
    assert history[-1]["step"] == STEPS and history[-1]["loss"] < history[0]["loss"]
    model = hf_textvae.load(folder)
    assert isinstance(model, LanguageModel) and len(model.sample(2, seed=0)) == 2


def test_it_trains_from_python(toy, tmp_path):
    result = hf_textvae.train(texts(400), tmp_path / "toy", task="toy", steps=STEPS, quiet=True)
    assert toy and not result.failed_steps
    check_it_learnt_and_loads(result.out)


def test_it_trains_from_the_command_line(toy, tmp_path, textvae):
    write_lines(tmp_path / "texts.txt", texts(400))
    printed = textvae("train", tmp_path / "texts.txt", "--out", tmp_path / "toy", "--task", "toy", "--steps", STEPS)
    assert toy and "Saved the model" in printed.out
    check_it_learnt_and_loads(tmp_path / "toy")


def test_it_is_offered_and_refuses_options_that_it_has_no_use_for(toy, tmp_path):
    with pytest.raises(InputError, match="give one of .*toy"):
        hf_textvae.train(texts(40), tmp_path, task="tyo")
    with pytest.raises(InputError, match="`rate` has no use with the task toy"):
        hf_textvae.train(texts(40), tmp_path, task="toy", rate=8)


def test_it_continues_its_own_model(tmp_path, monkeypatch):
    monkeypatch.setitem(TASKS, "toy", ShortTextsFirst)
    first = hf_textvae.train(texts(400), tmp_path / "first", task="toy", steps=2, quiet=True)
    second = hf_textvae.train(texts(400), tmp_path / "second", task="toy", init=first.out, steps=STEPS, quiet=True)
    check_it_learnt_and_loads(second.out)
