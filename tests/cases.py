"""Every kind of model behind one interface."""

import torch
from torch.nn import functional as F

from tests.helpers import BOS, padded, random_captioner, random_lm, random_vae, randomised, until_end

KINDS = ["lm", "vae", *(f"{source}-{bridge}" for source in ("text", "image") for bridge in ("attention", "vector"))]
PROMPTS = [[BOS, 3, 4, 3, 4], [BOS, 4], [BOS, 3, 3], [BOS, 4, 4, 3]]


class Case:
    """A model with four inputs of different lengths, behind one interface."""

    def __init__(self, kind, vocab_size=12, seed=0):
        self.kind, self.is_captioner = kind, self.captions(kind)
        builders = {"lm": random_lm, "vae": random_vae}
        self.model = random_captioner(*kind.split("-"), vocab_size) if self.is_captioner else builders[kind](vocab_size)
        randomised(self.model, seed)
        self.latents, self.pixels = 2 * torch.randn(4, 4), torch.randn(4, 3, 16, 16)

    @staticmethod
    def captions(kind):
        return "-" in kind

    def inputs(self, rows=range(4), side="left"):
        rows = list(rows)
        if self.kind.startswith("image"):
            return {"pixel_values": self.pixels[rows]}
        return padded([PROMPTS[row] for row in rows], side) | (
            {"latents": self.latents[rows]} if self.kind == "vae" else {}
        )

    def generate(self, rows=range(4), side="left", **options):
        inputs = self.inputs(rows, side)
        output = self.model.generate(**inputs, **{"do_sample": False, "max_new_tokens": 8} | options)
        if options.get("return_dict_in_generate"):
            return output
        return [
            until_end(row) for row in output[:, 1 if self.is_captioner else inputs["input_ids"].shape[1] :].tolist()
        ]

    def logits(self, row, written):
        """For each token of `written`, from one plain pass."""
        inputs = self.inputs([row])
        if self.is_captioner:
            return self.model(**inputs, decoder_input_ids=torch.tensor([[BOS, *written[:-1]]])).logits[0]
        ids = torch.tensor([PROMPTS[row] + written[:-1]])
        return self.model(ids, attention_mask=torch.ones_like(ids), latents=inputs.get("latents")).logits[
            0, -len(written) :
        ]

    def log_prob(self, row, written):
        return -F.cross_entropy(self.logits(row, written), torch.tensor(written), reduction="sum").item()
