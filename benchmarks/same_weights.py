"""Usage: python -m benchmarks.same_weights FOLDER [EARLIER_FOLDER]

Makes a short seeded run of every task in FOLDER, through the public interface alone. Given the folder that it made at
another commit, it says whether the weights are equal bit for bit, and which other files differ.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from transformers import AutoModel, BitImageProcessorPil, Dinov2Config, logging

import hf_textvae
from hf_textvae import baselines
from hf_textvae.progress import quietly
from tests.helpers import draw_scenes, pairs, reviews
from tests.pretrained import save_family

TIMES = ("minutes", "cpu_minutes")


def make_inputs(folder):
    """Once, since training a WordPiece tokenizer does not repeat."""
    if not folder.exists():
        draw_scenes(folder / "scenes", 40)
        for family in ("bert", "gpt2", "llama"):
            save_family(family, folder / family)
        shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 32}
        AutoModel.from_config(Dinov2Config(**shape)).save_pretrained(folder / "dino")
        BitImageProcessorPil().save_pretrained(folder / "dino")


def runs(folder, inputs):
    bert, gpt2, llama, dino = (str(inputs / name) for name in ("bert", "gpt2", "llama", "dino"))
    train = partial(hf_textvae.train, steps=24, cache_dir=str(folder / "cache"))
    vae, lm = partial(train, reviews(400), encoder="scratch"), partial(train, reviews(400), task="lm")
    translator, captioner = (partial(train, data, task="caption") for data in (pairs(300), inputs / "scenes"))
    rows = np.random.default_rng(0).random((200, 4, 4))
    return {
        "vae": partial(vae, label_column="sentiment", dropout=0.1, word_dropout=0.1, input_noise=0.1, negatives=50),
        "vae-low-rate": partial(vae, rate=2, free_bits=0.05, calibrate=True, tokenizer="words"),
        "vae-recurrent": partial(vae, mixer="lstm+attention", encoder_mixer="gru", kl_schedule="cyclical"),
        "vae-frozen": partial(vae, encoder=bert, decoder=gpt2, meaning_size=0, label_column="tense"),
        "vae-tuned": partial(vae, encoder=bert, decoder=llama, encoder_tuning="whole", decoder_tuning="lora"),
        "vae-decoder": partial(vae, decoder=gpt2),
        "vae-encoder": partial(vae, encoder=bert, meaning_size=0),
        "vae-meaning": partial(vae, encoder=bert, label_column="tense"),
        "vae-continued": partial(train, reviews(400, seed=1), init=str(folder / "vae")),
        "lm": partial(lm, mixer="convolution", tokenizer="characters"),
        "lm-nce": partial(lm, negatives=40, negatives_loss="nce"),
        "lm-pretrained": partial(lm, decoder=gpt2, negatives=50),
        "lm-continued": partial(train, reviews(400, seed=1), task="lm", init=str(folder / "lm-pretrained")),
        "translator": translator,
        "translator-vector": partial(translator, bridge="vector", encoder=bert, decoder=gpt2),
        "translator-encoder": partial(translator, encoder=bert),
        "translator-lora": partial(translator, decoder=gpt2, decoder_tuning="lora"),
        "translator-continued": partial(translator, init=str(folder / "translator-lora")),
        "captioner": partial(captioner, encoder="scratch"),
        "captioner-frozen": partial(captioner, encoder=dino, decoder=llama, grid_size=2),
        "ngram": partial(baselines.build_ngram, reviews(400), order=3),
        "lsa": partial(baselines.fit_lsa, reviews(400), size=8),
        "denoising": partial(baselines.train_autoencoder, rows, kind="denoising", steps=24),
        "variational": partial(baselines.train_autoencoder, rows, kind="variational", steps=24),
        "binary": partial(baselines.train_autoencoder, rows, binary=True, latent_size=3, steps=24),
    }


def differences(ours, theirs, place=""):
    """The keys at which two JSON values differ, times aside."""
    if not (isinstance(ours, dict) and isinstance(theirs, dict)):
        return [place] * (ours != theirs)
    keys = [key for key in ours | theirs if key not in TIMES]
    return [found for key in keys for found in differences(ours.get(key), theirs.get(key), f"{place}/{key}")]


def compare(ours, theirs):
    weights = [load_file(next(folder.glob("*.safetensors"))) for folder in (ours, theirs)]
    same = weights[0].keys() == weights[1].keys() and all(
        map(torch.equal, weights[0].values(), map(weights[1].get, weights[0]), strict=False)
    )
    files = [path.relative_to(theirs) for path in (*theirs.glob("*.json"), *theirs.glob("run/identity.json"))]
    found = [
        key
        for name in files
        for key in differences(*(json.loads((folder / name).read_bytes()) for folder in (ours, theirs)), str(name))
    ]
    print(f"{ours.name}: weights {'equal' if same else 'DIFFERENT'}", *found, sep="\n    ")


def main(folder, earlier=None):
    torch.set_num_threads(1)
    logging.disable_progress_bar()
    make_inputs(inputs := (earlier or folder) / "inputs")
    for name, run in runs(folder, inputs).items():
        with quietly():
            run(folder / name, overwrite=True)
        if earlier:
            compare(folder / name, earlier / name)


if __name__ == "__main__":
    main(*(Path(name).resolve() for name in sys.argv[1:]))
