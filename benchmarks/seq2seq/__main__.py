"""Usage: python -m benchmarks.seq2seq COMMAND ...

train ours|peer DATA SECONDS [OPTION=VALUE ...]   one thread; prints the validation loss and the peak memory
search MODEL DATA                                 beam search, beside the stock model's loop with the same weights
rouge MODEL DATA SPLIT [COUNT]                    against the best reference, with the model's own settings
"""

import copy
import sys
import time

import torch
from transformers import AutoTokenizer

import hf_textvae
from benchmarks.memory import peak_megabytes
from benchmarks.speed.timing import same_share
from hf_textvae.evaluation.text_metrics import RougeL

from . import ours, peer
from .material import NAME, read_rows, validation_loss

SEARCHED = 32


def train(side, folder, seconds, *options):
    torch.set_num_threads(1)
    given = dict(option.split("=") for option in options)
    given = given if side == "ours" else {name: float(value) for name, value in given.items()}
    started = time.process_time()
    model, _, steps = {"ours": ours, "peer": peer}[side].train(folder, float(seconds), **given)
    spent, memory = time.process_time() - started, peak_megabytes()
    loss = validation_loss(model, AutoTokenizer.from_pretrained(NAME), folder)
    print(f"{side}: loss {loss:.3f} after {steps} steps and {spent:.0f} CPU-seconds, in {memory:,.0f} MB")


def search(name, folder):
    captioner = hf_textvae.load(name, "cpu")
    stock = copy.deepcopy(captioner.model.decoder)
    stock.generation_config = captioner.model.generation_config
    sources = sorted((source for source, _ in read_rows(folder, "validation")[:SEARCHED]), key=len)
    for size, few in ((1, sources[::4]), (8, sources)):
        seconds, texts = [0.0, 0.0], [[], []]
        for start in range(0, len(few), size):
            batch = captioner.processor(few[start : start + size])
            for side, model in enumerate((captioner.model, stock)):
                started = time.perf_counter()
                texts[side] += captioner.tokenizer.batch_decode(model.generate(**batch), skip_special_tokens=True)
                seconds[side] += time.perf_counter() - started
        ours_each, stock_each = (total / len(few) for total in seconds)
        ratio = f"{stock_each / ours_each:.1f}x, {same_share(*texts)}"
        print(f"Batches of {size}: {ours_each:.2f} s a text against {stock_each:.2f} s; {ratio}")


def rouge(name, folder, split, count=None):
    sources, references = zip(*read_rows(folder, split)[: count and int(count)], strict=True)
    found = hf_textvae.load(name).caption_in_detail(sources)
    scores = RougeL.each([one.text for one in found], references)
    confidences = torch.tensor([one.confidence for one in found])
    lower, upper = (100 * scores[rows].mean() for rows in confidences.argsort().chunk(2))
    print(f"ROUGE-L {100 * scores.mean():.1f} ± {100 * scores.std() / len(scores) ** 0.5:.1f} on {len(scores)}")
    print(
        f"Mean confidence {confidences.mean():.3f}; ROUGE-L {upper:.1f} in its upper half and {lower:.1f} in its lower"
    )
    print(f"Unfamiliar: {sum(one.unfamiliar for one in found)}")
    for one, wanted in list(zip(found, references, strict=True))[:12]:
        print(f"{one.confidence:.2f} {one.text}\n     {wanted[0]}")


if __name__ == "__main__":
    {"train": train, "search": search, "rouge": rouge}[sys.argv[1]](*sys.argv[2:])
