"""`Seq2SeqTrainer` for so many CPU-seconds, with batches of like length and a rate that falls to zero at the end."""

import tempfile
import time

import torch
from datasets import Dataset
from transformers import (
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    TrainerCallback,
)

from .material import MAX_TOKENS, NAME, read_pairs

WARMUP_STEPS = 10


class Clock(TrainerCallback):
    def __init__(self, seconds):
        self.seconds, self.started = seconds, time.process_time()

    def share_left(self):
        return max(1 - (time.process_time() - self.started) / self.seconds, 0)

    def on_step_end(self, args, state, control, **_):
        control.should_training_stop = not self.share_left()


def train(folder, seconds, learning_rate=7e-4, batch_size=8, dropout=0.0):
    tokenizer, model = (
        AutoTokenizer.from_pretrained(NAME),
        AutoModelForSeq2SeqLM.from_pretrained(NAME, dropout_rate=dropout),
    )
    rows = [dict(tokenizer(source, text_target=text)) for source, text in read_pairs(folder, "train")]
    data = Dataset.from_list([row for row in rows if len(row["input_ids"]) <= MAX_TOKENS])
    clock, optimizer = Clock(seconds), torch.optim.AdamW(model.parameters(), learning_rate, weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / WARMUP_STEPS, clock.share_left())
    )
    with tempfile.TemporaryDirectory() as out:
        arguments = Seq2SeqTrainingArguments(
            out,
            per_device_train_batch_size=int(batch_size),
            train_sampling_strategy="group_by_length",
            num_train_epochs=100,
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
            use_cpu=True,
        )
        collator = DataCollatorForSeq2Seq(tokenizer, model)
        trainer = Seq2SeqTrainer(model, arguments, collator, data, optimizers=(optimizer, schedule), callbacks=[clock])
        steps = trainer.train().global_step
    return model, tokenizer, steps
