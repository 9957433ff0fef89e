"""German to English on Multi30k: one vector against attention, and three ways to decode."""

import numpy as np

from hf_textvae.evaluation.text_metrics import bleu

from .runs import chart, effort, print_row

MINUTES = 5
RECURRENT = {"mixer": "lstm", "encoder_mixer": "lstm"}
MODELS = {
    "LSTM, one vector": RECURRENT | {"bridge": "vector"},
    "LSTM, attention": RECURRENT | {"bridge": "attention"},
    "Transformer": {},
}
LENGTHS = {"up to 8": (1, 8), "9 to 11": (9, 11), "12 to 15": (12, 15), "16 or more": (16, np.inf)}  # source words
SEARCHES = {
    "Sampling": {"temperature": 1.0, "seed": 0},
    "Greedy": {"num_beams": 1},
    "5 beams": {"num_beams": 5},
}


def compare(runs):
    columns = {"source_column": "de", "text_column": "en"}
    models = {name: runs.trained(name, task="caption", **columns, **options) for name, options in MODELS.items()}
    test = models["Transformer"].read(runs.data)
    sources, references = list(test.values("source")), list(test.values("text"))
    words = np.array([len(source.split()) for source in sources])
    bands = [np.flatnonzero((words >= least) & (words <= most)) for least, most in LENGTHS.values()]

    def score(written, rows):
        return bleu([written[row].lower() for row in rows], [[references[row].lower()] for row in rows])

    headings = [f"{name} words ({len(rows)})" for name, rows in zip(LENGTHS, bands, strict=True)]
    print_row("Model", "Steps in CPU-minutes", *SEARCHES, *headings, header=True)
    axes = chart("Words in the German sentence", "BLEU with 5 beams")
    for name, model in models.items():
        written = {search: model.caption(sources, **options) for search, options in SEARCHES.items()}
        overall = [score(texts, range(len(sources))) for texts in written.values()]
        by_length = [score(written["5 beams"], rows) for rows in bands]
        print_row(name, effort(model), *(f"{value:.1f}" for value in overall + by_length))
        axes.plot(list(LENGTHS), by_length, marker="o", label=name)
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    return axes.figure
