"""Usage: python -m benchmarks.little_data speed|quality YELP_FOLDER RUNS LANGVAE_PYTHON

Runs that are in RUNS already are not repeated.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("GOMP_SPINCOUNT", "1000")  # as the command line does, and for the peer too

import pandas as pd
import sacrebleu

ENCODER, DECODER = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
TEXTS, MINUTES = 2000, 15
SPEED_TEXTS, SPEED_EPOCHS = 160, 2


def read_split(folder, split):
    return list(dict.fromkeys(pd.read_json(next(Path(folder).glob(f"{split}.jsonl*")), lines=True).text))


def langvae(python, file, **job):
    if not file.exists() or "texts" not in json.loads(file.read_text()):
        file.write_text(json.dumps(job | {"encoder": ENCODER, "decoder": DECODER}))
        subprocess.run([python, Path(__file__).with_name("langvae_peer.py"), file], check=True, capture_output=True)
    return json.loads(file.read_text())


def speed(folder, runs, python):
    texts = read_split(folder, "train")
    print("| Tokens a CPU-second | Peak MB | |\n| --- | --- | --- |")
    for batch in (16, 50):
        job = {"train": texts[:SPEED_TEXTS], "test": [], "seconds": 1e9, "epochs": SPEED_EPOCHS, "batch": batch}
        found = langvae(python, runs / f"langvae-speed-{batch}.json", **job)
        print(
            f"| {found['tokens_per_cpu_second']:.0f} | {found['megabytes']:,.0f} | LangVAE, batches of {batch} |",
            flush=True,
        )
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as file:
        file.write("\n".join(texts[:TEXTS]))
        file.flush()
        for softmax in ("full", "sampled"):
            subprocess.run(
                [sys.executable, "-m", f"{__package__}.ours", file.name, ENCODER, DECODER, softmax], check=True
            )


def quality(folder, runs, python):
    train, test = read_split(folder, "train")[:TEXTS], read_split(folder, "test")
    (data := runs / "train.txt").write_text("\n".join(train))
    ours = {
        "pretrained": ["--encoder", ENCODER, "--decoder", DECODER, "--meaning-size=0"],
        "scratch": ["--encoder=scratch"],
    }
    for name, flags in ours.items():
        if not (runs / name / "config.json").exists():
            command = ["train", data, "--out", runs / name, f"--minutes={MINUTES}", *flags]
            subprocess.run([sys.executable, "-m", "hf_textvae_cli", *command], check=True, stdout=sys.stderr)
    peer = langvae(python, runs / "langvae.json", train=train, test=test, seconds=60 * MINUTES, epochs=8, batch=16)

    from sentence_transformers import SentenceTransformer

    import hf_textvae

    judge = SentenceTransformer(ENCODER, device="cpu")
    wanted = judge.encode(test, normalize_embeddings=True)

    def show(name, written, note):
        similarity = (judge.encode(written, normalize_embeddings=True) * wanted).sum(1).mean()
        print(f"{name}: chrF {sacrebleu.corpus_chrf(written, [test]).score:.1f}, similarity {similarity:.3f}; {note}")
        for row in range(0, len(test), len(test) // 3):
            print(f"    {test[row]}  ->  {written[row]}")

    for name in ours:
        vae = hf_textvae.TextVAE.from_pretrained(runs / name)
        run = vae.model.config.training_summary
        note = (
            f"{run['held_out']['verdict']}, KL {run['held_out']['kl']:.1f}, {run['epochs']} epochs, "
            f"{run['minutes']} min"
        )
        show(name, vae.reconstruct(test), note)
    show("LangVAE", peer["texts"], f"{peer['epochs']:.1f} epochs")


if __name__ == "__main__":
    part, data_folder, runs_folder, peer_python = sys.argv[1:]
    Path(runs_folder).mkdir(parents=True, exist_ok=True)
    {"speed": speed, "quality": quality}[part](data_folder, Path(runs_folder), peer_python)
