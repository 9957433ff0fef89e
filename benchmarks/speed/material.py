"""The trained models and the test inputs that the benchmark runs on."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

import hf_textvae
from hf_textvae.data.table import read_table
from hf_textvae_options import ReadOptions

RECIPES = Path(__file__).parents[2] / "training"


@dataclass
class Material:
    data: Path
    runs: Path

    def model(self, recipe):
        """Trained from its recipe if it is not there yet."""
        if not (self.runs / recipe / "config.json").exists():
            hf_textvae.train(self.data / recipe, self.runs / recipe, config=RECIPES / f"{recipe}.yaml")
        return hf_textvae.load(self.runs / recipe, device="cpu")

    def pairs(self, split):
        table = read_table(
            self.data / "multi30k", ReadOptions(source_column="de", text_column="en"), split, paired=True
        )
        return list(table.values("source")), list(table.values("text"))

    def reviews(self, count):
        """Past the test split's thousand, they come from the training split."""
        table = read_table(self.data / "yelp", ReadOptions(), "test" if count <= 1000 else "train")
        return random.Random(0).sample(list(table.values("text")), count)

    def photographs(self, count):
        folder = self.data / "flickr8k" / "test"
        rows = (folder / "metadata.jsonl").read_text().splitlines()[:count]
        return [str(folder / json.loads(row)["file_name"]) for row in rows]
