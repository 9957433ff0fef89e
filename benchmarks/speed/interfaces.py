"""The features as users call them: through `TextVAE` and `Captioner`, pipelines and the command line."""

import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from transformers import pipeline

from .peers import save_bert_like
from .timing import compare, print_header, print_row, race, run_child, same_share, shown


def _with_stock_loop(model, work):
    with patch.object(model, "generate", partial(model.generate, stock_loop=True)):
        return work()


def _lengths(ours, theirs):
    return (
        " against ".join(f"{np.mean([len(text.split()) for text in texts]):.1f}" for texts in (ours, theirs)) + " words"
    )


def writing(material, peak):
    print_header("Writing, for the whole call")
    translator, captioner, vae = map(material.model, ("multi30k", "flickr8k", "yelp"))
    sources, reviews = material.pairs("test")[0], material.reviews(1000)
    translate = pipeline(
        "textvae-caption", model=translator.model, processor=translator.processor, tokenizer=translator.tokenizer
    )
    write = pipeline("text-generation", model=vae.model.name_or_path, device="cpu")
    starts = [" ".join(text.split()[:3]) for text in reviews[:128]]

    def texts(results):
        return [own[0]["generated_text"] for own in results]

    cases = {
        "`sample`, 1,000 texts": (vae, lambda: vae.sample(1000, seed=0), _lengths),
        "`sample`, 10 texts": (vae, lambda: vae.sample(10, seed=0), _lengths),
        "`reconstruct`, 1,000 texts": (vae, lambda: vae.reconstruct(reviews), same_share),
        "`interpolate`": (vae, lambda: vae.interpolate(*reviews[:2]), same_share),
        "`augment`, 50 texts": (vae, lambda: vae.augment(reviews[:50], seed=0), same_share),
        "`edit`, 32 texts": (vae, lambda: vae.edit(reviews[:32], to=1), same_share),
        "`caption`, 500 sentences": (translator, lambda: translator.caption(sources[:500]), same_share),
        "`caption`, 8 photographs": (captioner, lambda: captioner.caption(material.photographs(8)), same_share),
        "`textvae-caption` pipeline, 128 sentences by 32": (
            translator,
            lambda: texts(translate(sources[:128], batch_size=32)),
            same_share,
        ),
        "`textvae-caption` pipeline, 16 sentences singly": (
            translator,
            lambda: texts(translate(sources[:16])),
            same_share,
        ),
        "`text-generation` pipeline, 128 prompts by 32, greedy": (
            write,
            lambda: texts(write(starts, batch_size=32, do_sample=False)),
            same_share,
        ),
    }
    for name, (own, work, agreement) in cases.items():
        compare(name, work, {"stock loop": (partial(_with_stock_loop, own.model, work), agreement)})


def embedding(material, peak):
    from sentence_transformers import SentenceTransformer

    print_header("Embedding, for the whole call")
    vae, reviews = material.model("yelp"), material.reviews(10_000)
    with tempfile.TemporaryDirectory() as folder:
        save_bert_like(vae, folder)
        bert, stock_pipeline = SentenceTransformer(folder, device="cpu"), pipeline("feature-extraction", model=folder)

    def unrelated(*_):
        return "other weights"

    for count in (10_000, 1):
        peers = {
            f"sentence-transformers, batches of {size}": (
                partial(bert.encode, reviews[:count], batch_size=size),
                unrelated,
            )
            for size in ((32, 256) if count > 1 else (32,))
        }
        compare(f"`embed`, {count:,} text{'s' * (count > 1)}", partial(vae.embed, reviews[:count]), peers, peak)
    ours = pipeline("feature-extraction", model=vae.model, tokenizer=vae.tokenizer)
    peers = {"the same with BERT": (partial(stock_pipeline, reviews[:512], batch_size=32), unrelated)}
    compare("`feature-extraction` pipeline, 512 texts by 32", partial(ours, reviews[:512], batch_size=32), peers)


def commands(material, peak):
    print_header("Commands; the ratio is our time over the peer's")
    textvae, vae = Path(sys.executable).with_name("textvae"), material.model("yelp").model.name_or_path
    with tempfile.TemporaryDirectory() as folder:
        reviews, sources = Path(folder, "reviews.txt"), Path(folder, "sources.txt")
        reviews.write_text("\n".join(material.reviews(10_000)))
        sources.write_text("\n".join(material.pairs("test")[0]))
        lines = {
            "`textvae --help`": ["--help"],
            "`textvae sample`": ["sample", vae],
            "`textvae embed`, 10,000 lines": [
                "embed",
                vae,
                reviews,
                "--out",
                f"{folder}/z.npy",
                "--overwrite",
                "--quiet",
            ],
            "`textvae caption`, 1,000 lines": ["caption", material.runs / "multi30k", sources, "--quiet"],
        }
        times, _ = race(
            partial(run_child, sys.executable, "-c", "import transformers.generation.utils"),
            *(partial(run_child, textvae, *words) for words in lines.values()),
        )
    for name, seconds in zip(lines, times[1:], strict=True):
        print_row(
            name, shown(seconds), "`import transformers.generation.utils`", shown(times[0]), f"{seconds / times[0]:.2f}"
        )
