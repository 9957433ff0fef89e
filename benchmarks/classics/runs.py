"""Models trained for equal time, and the tables and charts that show them."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

import hf_textvae


@dataclass
class Runs:
    data: Path
    folder: Path
    minutes: float

    def place(self, name):
        return self.folder / f"{self.minutes:g}-minutes" / re.sub(r"\W+", "-", name.lower())

    def trained(self, name, **options):
        if not (self.place(name) / "config.json").exists():
            options["spelling_learning_rate"] = 0  # only some of the models compared would get it by default
            options |= {} if "task" in options else {"encoder": "scratch"}
            hf_textvae.train(self.data, self.place(name), minutes=self.minutes, overwrite=True, quiet=True, **options)
        return hf_textvae.load(self.place(name))

    def test_figures(self, name, model):
        """Kept with the run, so that a model meets the test split once."""
        path = self.place(name) / "run" / "test.json"
        if not path.exists():
            path.write_text(json.dumps(model.evaluate(self.data, keep_training_texts=True)))
        return json.loads(path.read_text())


def print_row(*cells, header=False):
    print(f"| {' | '.join(map(str, cells))} |" + f"\n|{' --- |' * len(cells)}" * header, flush=True)


def effort(model):
    summary = model.model.config.training_summary
    return f"{summary['steps']:,} in {summary['cpu_minutes']}"


def chart(x_label, y_label, size=(6.4, 3.8)):
    axes = Figure(size).subplots()
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    return axes
