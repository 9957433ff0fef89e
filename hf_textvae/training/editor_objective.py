"""The decoder, conditioned on its own text with blanks, and on a value of an attribute."""

import math
from dataclasses import replace

import numpy as np
import torch

from hf_textvae_options import OptimizerConfig, TrainingArguments

from ..data.batching import cut_into_groups
from ..data.dataset import Examples
from ..data.holdout import sample_rows
from ..inference.devices import seeded
from ..inference.editing.blanks import Sentence
from ..inference.editing.editor import Editor
from ..inference.editing.word_classifier import WordClassifier
from ..inference.scoring import sequence_losses
from . import defaults
from .blanking import KINDS, draw_request
from .budget import Budget
from .editor_init import native_editor, native_tokenizer, with_cues
from .losses import Loss, text_loss
from .negatives import SAMPLED_UNTIL, Negatives
from .objective import Objective
from .warm_start import start_from_frequencies

CHARACTERS_A_TOKEN = 4
NEGATIVES = 1024
USUAL_TRUST = 3.0  # turns the word classifier's margins into log-odds
MONITORED = 64  # sentences
FREQUENCY_SENTENCES = 2000


class EditorObjective(Objective):
    """Each pass draws its blanks anew."""

    max_evaluations = 1

    def __init__(
        self,
        args: TrainingArguments,
        budget: Budget,
        sentences: list[str],
        classes: np.ndarray,
        classifier: WordClassifier,
        pretrained: Editor | None,
    ) -> None:
        super().__init__(args, budget)
        self.sentences, self.classes, self.classifier = sentences, classes, classifier
        self.lengths = np.array([1 + len(sentence) // CHARACTERS_A_TOKEN for sentence in sentences])
        own = defaults.FOR_NATIVE_EDITOR if pretrained is None else defaults.FOR_PRETRAINED_EDITOR
        self.groups_per_step, self.batch_tokens = own.groups_per_step, own.batch_tokens
        self.editor = self._native() if pretrained is None else with_cues(pretrained, sentences, classifier)
        self.model = self.editor.model.to(budget.device)
        self.hparams = OptimizerConfig(
            weight_decay=0.1,
            tuning_learning_rate=defaults.EDITOR_TUNING_RATE,
            max_epochs=own.max_epochs,
            keep="last",
            rate=1.0,
        )
        self.negatives = None
        if pretrained is None:
            targets = self._examples(sample_rows(len(sentences), FREQUENCY_SENTENCES), "words", 0).texts
            start_from_frequencies(self.model, targets)
            self.negatives = Negatives.of(self.model.get_output_embeddings().bias.detach().exp(), NEGATIVES)

    def _native(self) -> Editor:
        tokens = int(self.lengths.sum())
        size = defaults.DataSize(len(self.sentences), tokens, tokens, 0.0)
        flops = defaults.nominal_flops(self.budget.device, 1)
        self.batch_tokens = int(np.clip(tokens / 60, 256, self.batch_tokens))
        given = {"max_epochs": defaults.FOR_NATIVE_EDITOR.max_epochs, "batch_tokens": self.batch_tokens}
        plan = defaults.plan_run(self.args, size, flops, defaults.EDITOR_SHAPES, given)
        # Blanks that are drawn anew leave less to memorise.
        dropout = defaults.for_captions(replace(plan, pressure=plan.pressure / 2), {})["dropout"]
        with seeded(self.args.seed):
            return native_editor(native_tokenizer(self.sentences), len(self.classifier.bias), plan, dropout)

    def batches(self, epoch: int) -> list[list[np.ndarray]]:
        random = np.random.default_rng([self.args.seed, epoch])
        order = np.lexsort([random.random(len(self.lengths)), self.lengths])
        groups = cut_into_groups(order, self.lengths, self.batch_tokens // self.groups_per_step)
        steps = np.array_split(random.permutation(len(groups)), math.ceil(len(groups) / self.groups_per_step))
        return [[groups[number] for number in step] for step in steps]

    def _examples(self, rows: np.ndarray, kind: str, seed: int) -> Examples:
        random, requests = np.random.default_rng(seed), []
        for row in rows:
            sentence, value = Sentence.of(self.sentences[row]), int(self.classes[row])
            evidence = self.classifier.blame(sentence.words, value, trust=USUAL_TRUST)
            requests.append(draw_request(sentence, evidence, value, kind, random))
        return self.editor.examples(requests, [blanked.removed for blanked, _ in requests])

    def loss(self, rows: np.ndarray, progress: float, kl_weight: float) -> Loss:
        if self.editor.is_pretrained:  # its dropout would cost a CPU much, and so short a run gains nothing by it
            self.model.eval()
        seed = int(torch.randint(2**31, (), device="cpu"))  # the trainer has seeded this from the step
        kind = np.random.default_rng([seed, 1]).choice(list(KINDS), p=list(KINDS.values()))
        batch = self._examples(rows, kind, seed).batch(np.arange(len(rows)), self.model.device)
        return text_loss(self.model, batch, 0.0, negatives=self.negatives if progress < SAMPLED_UNTIL else None)

    def held_out_losses(self) -> tuple[float, float]:
        """Known sentences with new blanks. This only shows that the last weights are sound; edits are tried later."""
        examples = self._examples(sample_rows(len(self.sentences), MONITORED), "words", 0)
        return float(sequence_losses(self.model, examples).mean()), 0.0
