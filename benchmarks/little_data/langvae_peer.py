"""Trains LangVAE through its documented interface, in an environment of its own: it pins transformers 4.48.

Usage: langvae_peer.py JOB.json; the results replace the job.
"""

import contextlib
import json
import math
import re
import sys
import tempfile
import time
from pathlib import Path

STARTED = time.monotonic()

import torch  # noqa: E402
from langvae import LangVAE  # noqa: E402
from langvae.data_conversion.tokenization import TokenizedDataSet  # noqa: E402
from langvae.decoders import SentenceDecoder  # noqa: E402
from langvae.encoders import SentenceEncoder  # noqa: E402
from langvae.pipelines import LanguageTrainingPipeline  # noqa: E402
from langvae.trainers import CyclicalScheduleKLThresholdTrainerConfig  # noqa: E402
from pythae.models.vae import VAEConfig  # noqa: E402
from pythae.trainers.training_callbacks import TrainingCallback  # noqa: E402
from transformers import AutoTokenizer  # noqa: E402

LATENT_SIZE = 128


class OutOfTime(Exception):
    pass


class Clock(TrainingCallback):
    def __init__(self, seconds):
        self.seconds, self.marks = seconds, []

    def on_train_step_end(self, *_, **__):
        self.marks.append(time.process_time())
        if time.monotonic() - STARTED > self.seconds:
            raise OutOfTime


def main(file):
    job = json.loads(file.read_text())
    texts = sorted(job["train"], key=len, reverse=True)
    lengths = [len(row) + 1 for row in AutoTokenizer.from_pretrained(job["decoder"])(texts)["input_ids"]]
    decoder = SentenceDecoder(job["decoder"], LATENT_SIZE, max(lengths))
    encoder = SentenceEncoder(job["encoder"], LATENT_SIZE, decoder.tokenizer, caching=True)
    model = LangVAE(VAEConfig(latent_dim=LATENT_SIZE), encoder, decoder)

    def tokenized(strings):
        return TokenizedDataSet(strings, decoder.tokenizer, decoder.max_len, caching=True)

    clock = Clock(job["seconds"])
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(OutOfTime):
        config = CyclicalScheduleKLThresholdTrainerConfig(
            output_dir=folder,
            num_epochs=job["epochs"],
            learning_rate=1e-3,
            per_device_train_batch_size=job["batch"],
            optimizer_cls="AdamW",
            max_beta=0.1,  # its README has 1; less favours reconstruction, which is what is compared
            n_cycles=max(round(0.8 * job["epochs"]), 1),
            target_kl=2.0,
        )
        pipeline = LanguageTrainingPipeline(training_config=config, model=model)
        pipeline(train_data=tokenized(texts), eval_data=tokenized(texts[-2:]), callbacks=[clock])

    per_epoch = math.ceil(len(texts) / job["batch"])
    last = clock.marks[-per_epoch - 1 :]  # by then its encoder's features are cached
    results = {
        "tokens_per_cpu_second": sum(lengths) * (len(last) - 1) / per_epoch / (last[-1] - last[0]),
        "megabytes": int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024,
        "epochs": len(clock.marks) / per_epoch,
        "texts": [],
    }
    model.eval()
    with torch.no_grad():
        for start in range(0, len(job["test"]), 50):
            means = model.encoder(tokenized(job["test"][start : start + 50])[:]["data"]).embedding
            results["texts"] += [text.strip() for text in model.decode_sentences(means)]
    file.write_text(json.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
