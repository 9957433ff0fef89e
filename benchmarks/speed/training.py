"""Our loop against `Trainer` with a stock BART of the same shape. Each contender runs in a process of its own."""

import json
import sys
import tempfile
import time
from pathlib import Path

from ..looping import short_run
from ..memory import peak_megabytes
from .material import RECIPES, Material
from .timing import print_header, print_row, run_child

STEPS, WARM_STEPS = 60, 5
PEERS = {"trainer": "`Trainer`", "grouped": "`Trainer`, grouped by length"}
OURS = {"ours": "Multi30k recipe", "full": "The same, full softmax throughout"}


def ours(material, full_softmax):
    options = {"steps": STEPS, "negatives": 0 if full_softmax else None}
    pace = short_run(material.data / "multi30k", options, RECIPES / "multi30k.yaml")
    return pace.tokens / pace.seconds


def trainer(material, grouped):
    from transformers import AutoConfig, AutoTokenizer, DataCollatorForSeq2Seq, Trainer, TrainingArguments
    from transformers.trainer_callback import PrinterCallback

    from .peers import bart_like

    config = AutoConfig.from_pretrained(material.runs / "multi30k")
    tokenizer = AutoTokenizer.from_pretrained(material.runs / "multi30k", padding_side="right")
    sources, texts = material.pairs("train")
    rows = [
        {"input_ids": source, "labels": [*text[1:], tokenizer.eos_token_id]}
        for source, text in zip(tokenizer(sources)["input_ids"], tokenizer(texts)["input_ids"], strict=True)
    ]
    settings, marks = config.training_summary["settings"], []

    class Timed(Trainer):
        def training_step(self, model, inputs, *more):
            marks.append((time.perf_counter(), int((inputs["labels"] >= 0).sum())))
            return super().training_step(model, inputs, *more)

    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            max_steps=STEPS // 2,
            per_device_train_batch_size=round(
                settings["batch_tokens"] * len(rows) / sum(len(row["labels"]) for row in rows)
            ),
            train_sampling_strategy="group_by_length" if grouped else "random",
            use_cpu=True,
            save_strategy="no",
            disable_tqdm=True,
        )
        timed = Timed(bart_like(config, settings["dropout"]), arguments, DataCollatorForSeq2Seq(tokenizer), rows)
        timed.remove_callback(PrinterCallback)
        timed.train()
    return sum(tokens for _, tokens in marks[WARM_STEPS:-1]) / (marks[-1][0] - marks[WARM_STEPS][0])


def against_trainer(material, peak):
    print_header("Training, in target tokens a second and peak memory")
    material.model("multi30k")
    results = {}
    for name in (*OURS, *PEERS):
        printed = run_child(sys.executable, "-m", __name__, material.data, material.runs, name)
        results[name] = json.loads(printed)
    for own, work in OURS.items():
        for peer, name in PEERS.items():
            figures = [f"{results[who][0]:,.0f}, {results[who][1]:,.0f} MB" for who in (own, peer)]
            print_row(work, figures[0], name, figures[1], f"{results[own][0] / results[peer][0]:.1f}x")


if __name__ == "__main__":
    given, contender = Material(Path(sys.argv[1]), Path(sys.argv[2])), sys.argv[3]
    speed = ours(given, contender == "full") if contender in OURS else trainer(given, contender == "grouped")
    print(json.dumps([speed, peak_megabytes()]))
