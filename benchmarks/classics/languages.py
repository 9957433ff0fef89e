"""Language models from counting to the Transformer."""

import hf_textvae
from hf_textvae.baselines import build_ngram
from hf_textvae.training.run_folder import read_history

from .runs import chart, effort, print_row

MINUTES = 2
MIXERS = {"Feed-forward": "feedforward", "Elman": "elman", "GRU": "gru", "LSTM": "lstm", "Transformer": "attention"}


def compare(runs):
    print_row("Model", "Steps in CPU-minutes", "Perplexity per word", "Bits per byte", "First two samples", header=True)

    def report(name, model, cost):
        figures, samples = runs.test_figures(name, model), " / ".join(model.sample(2, seed=0, temperature=1.0))
        print_row(name, cost, f"{figures['perplexity_per_word']:.1f}", f"{figures['bits_per_byte']:.3f}", samples)

    if not runs.place("5-gram").exists():
        build_ngram(runs.data, runs.place("5-gram"))
    report("5-gram", hf_textvae.load(runs.place("5-gram")), "")
    axes = chart("Seconds", "Validation loss, nats a token")
    for name, mixer in MIXERS.items():
        report(name, model := runs.trained(name, task="lm", mixer=mixer), effort(model))
        history = read_history(model.model)
        axes.plot(*([entry[key] for entry in history] for key in ("seconds", "held_out_loss_per_token")), label=name)
    axes.legend(frameon=False)
    return axes.figure
