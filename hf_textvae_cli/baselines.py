"""The commands for the classics: `baseline`, `neighbours` and `word-analogy`."""

import json
import shlex
from argparse import Namespace
from typing import Any

from hf_textvae import InputError
from hf_textvae.baselines import WordVectors, build_ngram, fit_lsa, train_autoencoder, train_word2vec
from hf_textvae.progress import json_text, printable

from .printing import print_array_figures, print_outcome, print_saved


def baseline(args: Namespace) -> None:
    options = args.options
    if args.baseline in ("word2vec", "lsa"):
        fit = train_word2vec if args.baseline == "word2vec" else fit_lsa
        vectors = fit(args.data, args.out, overwrite=args.overwrite, **options)
        print(f"Saved vectors of {vectors.vectors.shape[1]} numbers for {len(vectors.words):,} words in {args.out}.")
        word = vectors.words[min(len(vectors.words) // 10, 300)]
        print(printable(f"Try next: {shlex.join(['textvae', 'neighbours', args.out, word])}"))
        return
    if args.baseline == "ngram":
        result = build_ngram(args.data, args.out, validation=args.validation, overwrite=args.overwrite, **options)
    else:
        result = train_autoencoder(
            args.data, args.out, resume=args.resume, overwrite=args.overwrite, started=args.started, **options
        )
    if not print_saved(result):
        return
    if args.baseline == "ngram":
        print_outcome(result, args.out, args.data, args.reading)
    else:
        print_array_figures(result.figures)


def _print_words(found: list[tuple[str, float]], as_json: bool) -> None:
    if as_json:
        print(json_text([{"word": word, "cosine": cosine} for word, cosine in found]))
    else:
        print("\n".join(f"{cosine:.3f}\t{printable(word)}" for word, cosine in found))


def neighbours(args: Namespace) -> None:
    _print_words(WordVectors.from_pretrained(args.model).neighbours(args.word, args.n), args.json)


def word_analogy(args: Namespace) -> None:
    if len(args.words) != (0 if args.questions else 3):
        raise InputError("Give three words, as in `man king woman`, or a file of --questions.")
    vectors = WordVectors.from_pretrained(args.model)
    if args.words:
        _print_words(vectors.analogy(args.words[0], args.words[1], args.words[2], args.n), args.json)
        return
    score: dict[str, Any] = vectors.score_analogies(args.questions, args.most_words)
    if args.json:
        print(json.dumps(score, indent=2))
        return
    accuracy = f"{score['accuracy']:.1%} right: " if score["asked"] else ""
    print(
        f"{accuracy}{score['right']:,} of the {score['asked']:,} questions within the "
        f"{min(args.most_words, len(vectors.words)):,} commonest words. The file has {score['questions']:,}."
    )
