"""Tiny models with every weight random, and data that the tests make."""

import json
import random
from dataclasses import asdict
from itertools import product

import numpy as np
import torch
from PIL import Image, ImageDraw

from hf_textvae import (
    DecoderConfig,
    DecoderForCausalLM,
    TextVAEConfig,
    TextVAEForCausalLM,
)
from hf_textvae.data import synthetic
from hf_textvae.data.dataset import TokenRows
from hf_textvae.evaluation.kneser_ney import count_ngrams

BOS, EOS, PAD = 0, 1, 2
TINY = {"hidden_size": 32, "heads": 2, "batch_tokens": 256, "quiet": True}


def randomised(model, seed=0):
    """Fresh blocks have zeroed outputs, which would hide any fault in attention."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.copy_(torch.randn(parameter.shape, generator=generator) * 0.3)
        for module in model.modules():
            if type(module).__name__.endswith(("LayerNorm", "RMSNorm")):
                module.weight += 1
    return model.eval()


def stack(vocab_size=12):
    return {"vocab_size": vocab_size, "hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}


def random_vae(vocab_size=12, kind=TextVAEForCausalLM, **options):
    config = TextVAEConfig(encoder=stack(vocab_size), decoder=stack(vocab_size), **{"latent_size": 4} | options)
    return randomised(kind(config))


def random_lm(vocab_size=12):
    return randomised(DecoderForCausalLM(DecoderConfig(**stack(vocab_size))))


class Vocabulary:
    """As much of a tokenizer as counting needs."""

    def __init__(self, size, bos=BOS, eos=EOS, pad=PAD):
        self.size, self.bos_token_id, self.eos_token_id, self.pad_token_id = size, bos, eos, pad

    def __len__(self):
        return self.size


def token_rows(rows, eos=EOS):
    lengths = np.array([len(row) for row in rows])
    return TokenRows(np.concatenate(rows), lengths.cumsum() - lengths, lengths, eos, PAD)


def random_ngram(vocab_size=12, seed=0):
    """Its shares are jittered, since counts tie, and ties may be broken either way."""
    chance = np.random.default_rng(seed)
    rows = [[BOS, *chance.integers(3, vocab_size, chance.integers(1, 12))] for _ in range(60)]
    model = count_ngrams(token_rows(rows), Vocabulary(vocab_size), order=3)
    for table in (model.table.shares, model.table.unigram):
        table *= torch.from_numpy(chance.uniform(0.5, 1.5, len(table)))
    return model


def padded(rows, side):
    width = max(map(len, rows))
    fill = [[PAD] * (width - len(row)) for row in rows]
    ids = torch.tensor([gap + row if side == "left" else row + gap for row, gap in zip(rows, fill, strict=True)])
    return {"input_ids": ids, "attention_mask": (ids != PAD).long()}


def until_end(row):
    row = list(row)
    return row[: row.index(EOS) + 1] if EOS in row else row


def reviews(count, seed=0):
    return [asdict(review) for review in synthetic.generate(count, seed)]


def texts(count, seed=0):
    return [review.text for review in synthetic.generate(count, seed)]


def pairs(count, seed=0):
    """A toy translation: digits to their names."""
    names, chance = ["null", "eins", "zwei", "drei", "vier", "fünf", "sechs", "sieben"], random.Random(seed)
    numbers = [chance.choices(range(8), k=chance.randint(2, 4)) for _ in range(count)]
    return [{"source": " ".join(map(str, row)), "target": " ".join(names[digit] for digit in row)} for row in numbers]


def draw_scenes(folder, count, seed=0):
    """Pictures of one coloured shape, with two captions each in metadata.jsonl."""
    folder.mkdir(parents=True, exist_ok=True)
    kinds = list(product(["red", "green", "blue", "yellow"], ["bar", "ball"], ["left", "right"]))
    chance, rows = random.Random(seed), []
    for number in range(count):
        colour, shape, side = kinds[number % len(kinds)]
        picture = Image.new("RGB", (64, 64), tuple(chance.randint(225, 255) for _ in range(3)))
        x, y = chance.randint(1, 6) + 32 * (side == "right"), chance.randint(4, 34)
        pen = ImageDraw.Draw(picture)
        if shape == "bar":
            pen.rectangle((x + 8, 2, x + 15, 61), colour)
        else:
            pen.ellipse((x, y, x + 24, y + 24), colour)
        picture.save(folder / f"{number:03}.png")
        captions = [f"a {colour} {shape} on the {side}", f"a {colour} {shape} on the {side} side"]
        rows.append({"file_name": f"{number:03}.png", "captions": captions})
    write_jsonl(folder / "metadata.jsonl", rows)
    return rows


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path
