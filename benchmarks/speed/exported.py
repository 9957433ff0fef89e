"""Exported models: the translator against CTranslate2, and one-text commands against the same in torch."""

import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import sacrebleu
import torch

import hf_textvae_runtime
from hf_textvae.data.dataset import chunked

from .decoding import SHAPES
from .peers import in_ctranslate2, trained_bart
from .timing import ROUNDS, compare, print_header, print_row, same_share, shown

INPUTS = 256
MAX_TOKENS = 60
FORCED_TOKENS = 16
RELEASE = "RELEASED_CLONE"  # an environment variable: the folder of an earlier version, as a peer for the commands


def exported(material, recipe, int8=False):
    folder = material.runs / f"{recipe}-{'int8' if int8 else 'onnx'}"
    if not folder.exists():
        material.model(recipe).export(folder, int8=int8)
    return folder


def against_ctranslate2(material, peak):
    """From strings to strings on both sides."""
    translator = material.model("multi30k")
    tokenizer, bart = translator.tokenizer, trained_bart(translator, material)
    sources, references = material.pairs("test")
    backend, wanted = tokenizer.backend_tokenizer, translator.caption(sources)

    def by_engine(engine, batches, **options):
        texts = []
        for batch in batches:
            results = engine.translate_batch([one.tokens for one in backend.encode_batch(batch)], **options)
            texts += [backend.decoder.decode(result.hypotheses[0]).strip() for result in results]
        return texts

    def by_graphs(model, batches, **options):
        return [text for batch in batches for text in model.caption(batch, **options)]

    def lengths(ours, theirs):
        means = (statistics.mean(map(len, backend.encode_batch(texts))) for texts in (ours, theirs))
        return "{:.1f} against {:.1f} tokens".format(*means)

    def bleu(texts):
        return sacrebleu.corpus_bleu(texts, [references], lowercase=True).score

    shapes = {name: (INPUTS, size, beams, 0, MAX_TOKENS) for name, (_, size, beams) in SHAPES.items()}
    shapes[f"32 x 5, {FORCED_TOKENS} tokens forced"] = (INPUTS, 32, 5, FORCED_TOKENS, FORCED_TOKENS)
    for precision in ("float32", "int8"):
        folder = exported(material, "multi30k", precision == "int8")
        model = hf_textvae_runtime.load(folder, threads=torch.get_num_threads())
        written = model.caption(sources)
        print_header(
            f"Exported in {precision}, for each input. On {len(sources):,} sentences with the saved defaults: "
            f"{same_share(written, wanted)} as torch, BLEU {bleu(written):.3f} against {bleu(wanted):.3f}"
        )
        engine = in_ctranslate2(bart, tokenizer, precision)
        for shape, (count, size, beams, fewest, most) in shapes.items():
            # CTranslate2's rules: it stops once as many texts have ended as there are beams, and allows repeats.
            model.manifest.search |= {"early_stopping": True, "min_new_tokens": fewest, "no_repeat_ngram_size": 0}
            batches = list(chunked(sources[:count], size))
            ours = partial(by_graphs, model, batches, num_beams=beams, max_new_tokens=most)
            theirs = partial(
                by_engine, engine, batches, beam_size=beams, min_decoding_length=fewest, max_decoding_length=most
            )
            compare(shape[0].upper() + shape[1:], ours, {"CTranslate2": (theirs, lengths)}, each=count)


def _measured(words, clone):
    """Seconds and peak megabytes of a command, on Linux. On one thread, the seconds are those of the CPU."""
    # A child inherits its parent's peak, so a small process starts the command.
    starter = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    command = [sys.executable, "-c", starter, sys.executable, "-m", "hf_textvae_cli", *map(str, words)]
    started = time.perf_counter()
    cpu_seconds, kilobytes = map(float, subprocess.check_output(command, cwd=clone).split())
    return cpu_seconds if torch.get_num_threads() == 1 else time.perf_counter() - started, kilobytes / 1024


def one_text_commands(material, peak):
    """The peer runs the model that was exported. For a release, RUNS must hold two plain models that it can open."""
    print_header("One text, with start-up")
    here, release = Path(__file__).parents[2], os.environ.get(RELEASE)
    review, source = material.reviews(1)[0], material.pairs("test")[0][0]
    sample, embed = ("sample", "-n", 1, "--seed", 0), ("embed", review)
    lines = [
        ("yelp", None, sample),
        ("yelp", None, embed),
        ("flickr8k", None, ("caption", Path(material.photographs(1)[0]).absolute())),
    ]
    if release:
        lines += [("plain-vae", release, sample), ("plain-vae", release, embed)]
        lines += [("plain-translator", release, ("caption", source))]
    for name, clone, (command, *rest) in lines:
        turns = [(exported(material, name), here), (material.runs / name, clone or here)]
        rounds = [[_measured([command, model.absolute(), *rest], at) for model, at in turns] for _ in range(ROUNDS)]
        ours, theirs = (sorted(own)[ROUNDS // 2] for own in zip(*rounds, strict=True))
        figures = [f"{shown(seconds)}, {megabytes:,.0f} MB" for seconds, megabytes in (ours, theirs)]
        peer = "the release" if clone else "this version in torch"
        print_row(f"`{command}`, {name}", figures[0], peer, figures[1], f"{theirs[0] / ours[0]:.1f}x")
