"""The commands that answer for each input. They work in chunks, and their files keep the user's columns and order."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hf_textvae.data.writing import FORMATS, output_format, write_array, write_rows
from hf_textvae.progress import Progress, quietly, say
from hf_textvae_options import ReadOptions
from hf_textvae_runtime.batching import chunked_texts
from hf_textvae_runtime.caption_methods import CaptionMethods
from hf_textvae_runtime.errors import BadItem, InputError
from hf_textvae_runtime.texts import Candidate

from .inputs import Inputs, Item, free_names, image_inputs, text_inputs
from .opening import config_of, holds_word_vectors, open_captioner, open_vae, trained_columns

if TYPE_CHECKING:
    from hf_textvae import TextVAE
    from hf_textvae.api.base import TrainedModel
    from hf_textvae.baselines import WordVectors

Results = list[list[dict[str, Any]]]  # for each input, any number of output rows


def _inputs(args: Namespace, model: TrainedModel | WordVectors, by_position: bool) -> Inputs:
    options, columns = ReadOptions(**args.reading), {}
    if not holds_word_vectors(args):
        if config_of(model).reads_images:
            return image_inputs(args.inputs, options)
        columns = trained_columns(model)
    return text_inputs(args.inputs, options, columns, isinstance(model, CaptionMethods), by_position)


def _in_chunks(
    args: Namespace, inputs: Inputs, work: Callable[[list[str]], Any], size: int
) -> Iterator[tuple[list[Item], Any]]:
    with Progress(args.command.capitalize(), inputs.count) as progress:
        for items in chunked_texts(inputs.items, size, Item.characters):
            try:
                yield items, work([item.value for item in items])
            except BadItem as error:
                raise InputError(f"{items[error.position].place} {error.problem}") from error
            progress.advance(len(items))


def _answer(
    args: Namespace,
    model: TrainedModel | WordVectors,
    work: Callable[[list[str]], Results],
    columns: list[str],
    plain: list[str],
    size: int = 1024,
) -> None:
    """`plain` are the columns printed without --out; `input` among them stands for the input itself."""
    kind = output_format(args.out, args.format)
    inputs = _inputs(args, model, by_position=kind == "txt" and "input" not in plain)
    names = free_names(columns, inputs.columns)

    def rows() -> Iterator[dict[str, Any]]:
        for items, results in _in_chunks(args, inputs, work, size):
            for item, own in zip(items, results, strict=True):
                for result in own:
                    yield (
                        result | {"input": item.value}
                        if kind == "txt"
                        else item.fields | {names[name]: result[name] for name in columns}
                    )

    with quietly(args.out is None and sys.stdout.isatty()):  # a bar would be drawn through the results
        write_rows(rows(), [*inputs.columns, *names.values()], plain, kind, args.out, args.overwrite)


def embed(args: Namespace) -> None:
    kind = output_format(args.out, args.format, (*FORMATS, "npy"))
    embedder: TextVAE | WordVectors
    if holds_word_vectors(args):
        from hf_textvae import baselines  # slow to import

        embedder = baselines.WordVectors.from_pretrained(args.model)
        size, vectors_of = embedder.vectors.shape[1], embedder.embed
        if args.part:
            raise InputError("Word vectors have no parts. Leave out `part`.")
    else:
        embedder = open_vae(args)
        config, vectors_of = config_of(embedder), partial(embedder.embed, part=args.part)
        sizes = {"meaning": config.meaning_size, "wording": config.latent_size - config.meaning_size}
        size = sizes.get(args.part, config.latent_size)
    if kind == "npy":
        inputs = _inputs(args, embedder, by_position=True)
        write_array(
            (latents for _, latents in _in_chunks(args, inputs, vectors_of, 8192)),
            (inputs.count, size),
            args.out,
            args.overwrite,
        )
        return
    columns = ["latent"] if kind in ("txt", "jsonl") else [f"z{index}" for index in range(size)]

    def work(texts: list[str]) -> Results:
        rows = vectors_of(texts).astype(np.float64).round(6).tolist()
        return [[dict(zip(columns, [row] if columns == ["latent"] else row, strict=True))] for row in rows]

    _answer(args, embedder, work, columns, columns, 8192)


def reconstruct(args: Namespace) -> None:
    vae = open_vae(args)

    def work(texts: list[str]) -> Results:
        return [[{"reconstruction": text}] for text in vae.reconstruct(texts, num_beams=args.num_beams)]

    _answer(args, vae, work, ["reconstruction"], ["reconstruction"], 4096)


def augment(args: Namespace) -> None:
    from hf_textvae.inference.decoding import generator_for  # which needs torch

    vae = open_vae(args)
    generator = generator_for(args.seed)  # one for all chunks
    counts: list[int] = []

    def work(texts: list[str]) -> Results:
        found = vae.augment(texts, args.n, args.strength, generator)
        counts.extend(map(len, found))
        return [
            [{"augmented": text, "distance": round(distance, 3)} for text, distance in neighbours]
            for neighbours in found
        ]

    is_shown = args.out is None and sys.stdout.isatty()  # a file of plain lines holds only texts, to train on
    _answer(args, vae, work, ["augmented", "distance"], ["distance", "augmented"] if is_shown else ["augmented"])
    if vae.model.config.meaning_size and min(counts) < args.n:
        say(
            f"{sum(counts):,} paraphrases passed the checks, of {args.n * len(counts):,} asked for. "
            f"{counts.count(0):,} of {len(counts):,} texts have none."
        )


def edit(args: Namespace) -> None:
    vae = open_vae(args)
    options = {"to": args.to} | ({} if args.confidence is None else {"confidence": args.confidence})
    reasons, kept = Counter[str](), list[float]()

    def work(texts: list[str]) -> Results:
        edits = vae.edit_in_detail(texts, args.attribute, **options)
        reasons.update(result.reason for result in edits if not result.changed)
        kept.extend(result.wording_kept for result in edits if result.changed)
        return [
            [vars(edit) | {"edited": edit.text, "changes": edit.changes, "wording_kept": round(edit.wording_kept, 3)}]
            for edit in edits
        ]

    _answer(args, vae, work, ["edited", "changed", "changes", "reason", "move", "wording_kept"], ["edited"])
    wording = f", which keep {np.mean(kept):.0%} of their wording" if kept else ""
    say(f"Changed {len(kept):,} of {len(kept) + reasons.total():,} texts{wording}.")
    for reason, count in reasons.most_common():
        say(f"{count:,} unchanged: {reason}.")


def fill(args: Namespace) -> None:
    vae = open_vae(args)
    counts: list[int] = []

    def work(texts: list[str]) -> Results:
        found = vae.fill(texts, args.n, label=args.label, attribute=args.attribute)
        counts.extend(map(len, found))
        return [[{"filled": text} for text in own] for own in found]

    _answer(args, vae, work, ["filled"], ["filled"], 256)
    if counts.count(0):
        say(f"No filling was found for {counts.count(0):,} of {len(counts):,} texts.")


def score(args: Namespace) -> None:
    vae = open_vae(args)
    _answer(
        args,
        vae,
        lambda texts: [[{"score": round(value, 3)}] for value in vae.score(texts).tolist()],
        ["score"],
        ["score", "input"],
        4096,
    )


def outliers(args: Namespace) -> None:
    vae = open_vae(args)
    totals = np.zeros(2, int)

    def work(texts: list[str]) -> Results:
        results: Results = [[] for _ in texts]
        for found in vae.outliers(texts, args.false_alarm_rate):
            results[found.index].append(
                {
                    "score": round(found.score, 3),
                    "p_value": round(found.p_value, 5),
                    "surprising_words": " ".join(found.surprising_words),
                }
            )
        totals[:] += (len(texts), sum(map(len, results)))
        return results

    _answer(args, vae, work, ["score", "p_value", "surprising_words"], ["score", "input", "surprising_words"], 4096)
    say(
        f"Flagged {totals[1]:,} of {totals[0]:,} texts; "
        f"about {args.false_alarm_rate * totals[0]:,.0f} would be by chance."
    )


def caption(args: Namespace) -> None:
    captioner = open_captioner(args)
    names = ("num_beams", "length_penalty", "no_repeat_ngram_size", "prefix", "by_sentence")
    options = {name: getattr(args, name) for name in names}
    options["banned_words"] = [word for words in args.banned_words for word in words.split(",") if word.strip()]
    sampling = {"temperature": args.temperature, "seed": captioner.generator_for(args.seed)}

    def work(sources: list[str]) -> Results:
        if args.n_best is not None:
            found = captioner.n_best(sources, args.n_best, confidence=args.confidence, **options)
        elif args.confidence:
            found = [[one] for one in captioner.caption_in_detail(sources, **sampling, **options)]
        else:
            return [[{"caption": text}] for text in captioner.caption(sources, **sampling, **options)]
        return [[_caption_row(one) for one in own] for own in found]

    columns = ["score"] * (args.n_best is not None) + ["confidence", "unfamiliar"] * args.confidence + ["caption"]
    images = config_of(captioner).reads_images
    _answer(args, captioner, work, columns, ["input"] * images + columns, 32 if images else 512)


def _caption_row(found: Candidate) -> dict[str, Any]:
    rounded = {"score": round(found.score, 4), "confidence": round(found.confidence or 0.0, 3)}
    return rounded | {"unfamiliar": found.unfamiliar, "caption": found.text}
