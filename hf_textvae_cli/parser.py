"""The commands and their arguments."""

import argparse
import re
from pathlib import Path
from typing import Any, NoReturn

from hf_textvae_options import (
    AUTOENCODER_OPTIONS,
    LSA_OPTIONS,
    NGRAM_OPTIONS,
    READING_OPTIONS,
    TRAINING_OPTIONS,
    WORD2VEC_OPTIONS,
    Option,
    flag,
)
from hf_textvae_options.option import AUTO

DATA = "a .txt, .csv, .tsv, .jsonl, .json, .parquet or .xlsx file, a data set's folder, or hf://datasets/owner/name"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def build_parser() -> Parser:
    parser = Parser(
        prog="textvae", description="Train and use a text VAE, a captioner or a language model.", allow_abbrev=False
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    _add_training(commands)
    _add_judging(commands)
    _add_exporting(commands)
    _add_generating(commands)
    _add_row_commands(commands)
    _add_corpus_commands(commands)
    _add_baselines(commands)
    _add_word_commands(commands)
    return parser


def as_flags(message: str, parser: argparse.ArgumentParser) -> str:
    """The library names an option as its keyword, in backticks: `seed`, `resume=True`, `task='lm'`."""
    flags = {*map(flag, TRAINING_OPTIONS), *parser._option_string_actions, "--overwrite", "--resume", "--out"}

    def spelt(found: re.Match[str]) -> str:
        name, value = flag(found[1]), (found[2] or "True").strip("'")
        return found[0] if name not in flags else name if value == "True" else f"{name} {value}"

    return re.sub(r"`(\w+)(?:=([^`]+))?`", spelt, message.replace("`private=False`", "--public"))


def _command(
    commands: Any, name: str, module: str, summary: str, model: bool = True, device: bool = True, **more: Any
) -> Parser:
    parser: Parser = commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False, **more
    )
    parser.set_defaults(module=module, parser=parser)
    if model:
        parser.add_argument("model", metavar="MODEL", help="a model folder or a Hub id")
    if device:
        parser.add_argument("--device", metavar="D", help=TRAINING_OPTIONS["device"].help)
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    return parser


def _add_options(parser: Parser, table: dict[str, Option], *names: str) -> None:
    """Flags for those rows of an option table, or for all of them. Their values are the library's to check."""
    rows = {name: table[name] for name in names or table}
    groups = {group.title: group for group in parser._action_groups}
    for name, row in rows.items():
        if row.group not in groups:
            groups[row.group] = parser.add_argument_group(row.group)
        if row.default is False:
            groups[row.group].add_argument(flag(name), action="store_true", default=None, help=row.help)
            continue
        default = "" if row.default is None else f" (default: {'auto' if row.default is AUTO else row.default})"
        metavar = "|".join(row.choices) or {int: "N", float: "X", bool: "true|false", str: "NAME"}[row.type]
        groups[row.group].add_argument(flag(name), metavar=metavar, help=row.help + default)
    parser.set_defaults(table=(parser.get_default("table") or {}) | rows)


def _add_reading(parser: Parser, *names: str) -> None:
    _add_options(parser, READING_OPTIONS, *names, "split", "dataset_config", "sheet", "no_header", "encoding")


def _add_run_folder(parser: Parser, data: str = DATA, validation: bool = False, resume: bool = False) -> None:
    parser.add_argument("data", metavar="DATA", help=data)
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder for the model")
    parser.add_argument("--overwrite", action="store_true", help="replace the run in DIR once the new one is done")
    if validation:
        parser.add_argument("--validation", metavar="DATA", help="by default the validation split, or a part of DATA")
    if resume:
        parser.add_argument("--resume", action="store_true", help="continue the run in DIR, or start it")


def _add_output(parser: Parser, kinds: str = ".txt, .csv, .tsv or .jsonl") -> None:
    parser.add_argument("--out", type=Path, metavar="FILE", help=f"write a {kinds} file instead of printing")
    parser.add_argument("--format", choices=("txt", "csv", "tsv", "jsonl"), help="what to print or write")
    parser.add_argument("--overwrite", action="store_true", help="replace the file if it exists")


def _add_training(commands: Any) -> None:
    demo = _command(
        commands, "demo", "training", "train on built-in synthetic reviews and show the result", model=False
    )
    demo.add_argument(
        "--out", type=Path, metavar="DIR", help="keep the model here (default: runs/demo, or the next free name)"
    )
    demo.add_argument("--minutes", metavar="M", help="the time to take (default: 2)")
    demo.add_argument("--overwrite", action="store_true", help="replace an earlier run in DIR")

    check = _command(
        commands, "check", "checking", "show how a file is read, before any training", model=False, device=False
    )
    check.add_argument("data", metavar="DATA", help=DATA)
    check.add_argument("--task", default="vae", help=TRAINING_OPTIONS["task"].help)
    check.add_argument("--max-length", type=int, default=512, metavar="TOKENS", help="as for training (default: 512)")
    check.add_argument("--json", action="store_true")
    _add_reading(check, "text_column", "source_column", "label_column", "image_folder", "split_sentences")

    train = _command(
        commands,
        "train",
        "training",
        "train a model",
        model=False,
        device=False,
        usage="%(prog)s DATA --out DIR [options]",
        epilog="What is auto follows from the data and the budget. docs/training.md says more of each option.",
    )
    _add_run_folder(train, validation=True, resume=True)
    train.add_argument("--config", metavar="RECIPE.yaml", help="options in a file; flags override it")
    _add_options(train, TRAINING_OPTIONS)

    fit = _command(commands, "fit-attribute", "training", "learn an attribute for `edit`, and save it with the model")
    fit.add_argument("data", metavar="DATA", help=DATA)
    fit.add_argument("--name", help="of the attribute (default: that of the label column)")
    fit.add_argument("--overwrite", action="store_true", help="replace an attribute of that name")
    fit.add_argument("--editor", metavar="NAME", help=TRAINING_OPTIONS["editor"].help.partition(": ")[2])
    length = fit.add_mutually_exclusive_group()
    length.add_argument("--minutes", type=float, metavar="M", help="the most to take (default: 5)")
    length.add_argument("--steps", type=int, metavar="N", help="instead of minutes; repeats exactly")
    fit.add_argument("--seed", type=int, default=0, metavar="N")
    _add_reading(fit, "text_column", "label_column")


def _add_judging(commands: Any) -> None:
    evaluate = _command(commands, "evaluate", "judging", "give figures and a verdict")
    evaluate.add_argument("--json", action="store_true")
    evaluate.add_argument("--fail-unless-healthy", action="store_true", help="exit with status 1 on any other verdict")
    evaluate.add_argument(
        "--add-to-card", metavar="NAME", help="put the figures in the model card, under this name for the data"
    )
    report = _command(commands, "report", "judging", "write the evaluation as one HTML file")
    report.add_argument("--out", type=Path, required=True, metavar="FILE")
    report.add_argument("--overwrite", action="store_true", help="replace the file if it exists")
    for parser in (evaluate, report):
        parser.add_argument("data", metavar="DATA", help=f"{DATA}; of splits, the test split is read")
        parser.add_argument(
            "--samples", type=int, default=16, metavar="K", help="importance samples a text (default: 16)"
        )
        parser.add_argument("--num-beams", type=int, metavar="N", help="for a captioner (default: the model's)")
        parser.add_argument("--cache-dir", metavar="DIR", help="for image features")
        parser.add_argument(
            "--baselines", action="store_true", help="add a 5-gram model, and with labels LSA and word2vec"
        )
        parser.add_argument("--baseline-data", metavar="DATA", help="the model's training data, if it has moved")
        parser.add_argument(
            "--keep-training-texts", action="store_true", help="also score texts that the model was trained on"
        )
        parser.add_argument("--seed", type=int, default=0, metavar="N")
        _add_reading(parser, "text_column", "source_column", "label_column", "image_folder", "split_sentences")

    push = _command(commands, "push", "judging", "publish a model on the Hugging Face Hub")
    push.add_argument("repo", metavar="REPO", help="owner/name")
    push.add_argument("--public", action="store_true", help="make a public repository, or write to one")
    push.add_argument("--allow-leaks", action="store_true", help="make it public though it may give away training text")
    push.add_argument("--revision", metavar="BRANCH")
    push.add_argument("--tag", help="tag the commit, as in v1.0")
    push.add_argument("--dry-run", action="store_true", help="list what would be sent, and send nothing")


def _add_exporting(commands: Any) -> None:
    export = _command(commands, "export", "exporting", "write ONNX graphs, which run without torch", device=False)
    export.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    export.add_argument("--int8", action="store_true", help="quantise the weights: quicker, and a few texts change")
    export.add_argument("--overwrite", action="store_true", help="replace an earlier export in DIR")


def _add_generating(commands: Any) -> None:
    sample = _command(commands, "sample", "generating", "write new texts")
    sample.add_argument("-n", "--n", type=int, default=10, help="how many (default: 10)")
    sample.add_argument("--temperature", type=float, metavar="T", help="0 takes the likeliest words (default: 0.7)")
    labels = sample.add_mutually_exclusive_group()
    labels.add_argument("--label", action="append", metavar="VALUE", help="of an attribute; repeat it for several")
    labels.add_argument("--all-labels", action="store_true", help="write N texts for each value of an attribute")
    sample.add_argument("--attribute", metavar="NAME", help="if the model has several")
    sample.add_argument("--seed", type=int, metavar="N")

    interpolate = _command(commands, "interpolate", "generating", "go from one text to another")
    interpolate.add_argument("texts", nargs=2, metavar="TEXT")
    interpolate.add_argument("--linear", action="store_true", help="take the straight line instead of the arc")
    analogy = _command(
        commands, "analogy", "generating", "complete: the first text is to the second as the third is to what"
    )
    analogy.add_argument("texts", nargs=3, metavar="TEXT")
    walk = _command(commands, "walk", "generating", "vary one dimension of a text's latent")
    walk.add_argument("text", metavar="TEXT")
    walk.add_argument("--dimension", type=int, required=True, metavar="D")
    walk.add_argument("--span", type=float, default=3.0, help="go from minus this to plus this (default: 3)")
    for parser in (interpolate, walk):
        parser.add_argument("--steps", type=int, default=7, metavar="N")
    for parser in (sample, interpolate, analogy, walk):
        _add_output(parser)


def _add_row_commands(commands: Any) -> None:
    def row_command(
        name: str,
        summary: str,
        column: str = "text",
        inputs: str = "texts, or data files; - reads lines from standard input",
    ) -> Parser:
        parser = _command(commands, name, "rows", summary)
        parser.add_argument("inputs", nargs="+", metavar="INPUT", help=inputs)
        _add_output(parser, *([".npy, .csv, .tsv or .jsonl"] if name == "embed" else []))
        _add_reading(parser, f"{column}_column", "skip_bad", *(["image_folder"] if column == "source" else []))
        return parser

    embed = row_command("embed", "turn texts into latents")
    embed.add_argument("--part", choices=("meaning", "wording"), help="only that one; meanings are for cosines")
    decode = _command(commands, "decode", "generating", "turn latents into texts")
    decode.add_argument("latents", type=Path, metavar="LATENTS.npy", help="as `embed` writes them")
    _add_output(decode)
    for parser in (decode, row_command("reconstruct", "pass texts through the latent and back")):
        parser.add_argument("--num-beams", type=int, default=1, metavar="N")

    augment = row_command("augment", "write paraphrases of each input")
    augment.add_argument("-n", "--n", type=int, default=5, help="for each input (default: 5)")
    augment.add_argument("--strength", type=float, default=0.5, help="how far to stray (default: 0.5)")
    edit = row_command("edit", "change an attribute of each text")
    edit.add_argument("--attribute", metavar="NAME", help="if the model has several")
    edit.add_argument("--to", required=True, metavar="VALUE")
    edit.add_argument(
        "--confidence", type=float, help="higher changes the attribute more surely, and more of the wording"
    )
    fill = row_command("fill", "fill the blanks of each text, which are marked ___")
    fill.add_argument("-n", "--n", type=int, default=5, help="for each input (default: 5)")
    fill.add_argument("--label", metavar="VALUE", help="of an attribute, which the results are to have")
    fill.add_argument("--attribute", metavar="NAME", help="if the model has several")
    row_command("score", "say how unusual each text is")
    outliers = row_command("outliers", "list the unusual texts")
    outliers.add_argument(
        "--false-alarm-rate", type=float, default=0.01, metavar="SHARE", help="of ordinary texts (default: 0.01)"
    )

    caption = row_command(
        "caption", "caption, translate or summarise", "source", "images, folders of images, texts, or data files"
    )
    caption.add_argument("--num-beams", type=int, metavar="N", help="(default: the model's, usually 5)")
    caption.add_argument(
        "--length-penalty", type=float, metavar="P", help="higher favours longer texts (default: the model's)"
    )
    caption.add_argument(
        "--no-repeat-ngram-size",
        type=int,
        metavar="N",
        help="no run of N tokens comes twice; 0 allows any (default: the model's)",
    )
    caption.add_argument(
        "--by-sentence",
        action=argparse.BooleanOptionalAction,
        help="split texts into sentences (default: for a translator of sentences)",
    )
    caption.add_argument("--prefix", default="", metavar="TEXT", help="start every text with these words")
    caption.add_argument(
        "--banned-words", action="append", default=[], metavar="WORDS", help="never write these; commas part them"
    )
    caption.add_argument(
        "--confidence", action="store_true", help="add each text's confidence, and flag unfamiliar inputs"
    )
    way = caption.add_mutually_exclusive_group()
    way.add_argument("--n-best", type=int, metavar="N", help="give this many texts for each input, with scores")
    way.add_argument("--temperature", type=float, default=0.0, metavar="T", help="above 0, sample instead of searching")
    for parser in (augment, caption):
        parser.add_argument("--seed", type=int, metavar="N")


def _add_corpus_commands(commands: Any) -> None:
    similar = _command(commands, "similar", "corpus", "find the texts that are nearest in meaning to each query")
    cluster = _command(commands, "cluster", "corpus", "group texts by meaning, and name the groups")
    for parser in (similar, cluster):
        parser.add_argument("data", metavar="DATA", help=f"{DATA}; of splits, the training split is read")
        _add_output(parser)
        _add_reading(parser, "text_column", "skip_bad")
    similar.add_argument("queries", nargs="+", metavar="QUERY")
    similar.add_argument("-n", "--n", type=int, default=10, help="for each query (default: 10)")
    cluster.add_argument("-n", "--n", type=int, help="how many clusters (default: chosen from the data)")

    grow = _command(commands, "grow", "corpus", "write more labelled texts from a few, and say whether they help")
    grow.add_argument("labelled", metavar="LABELLED", help="data with texts and labels")
    grow.add_argument("--unlabelled", metavar="DATA", help="more texts of that kind; by default the model's samples")
    grow.add_argument("--per-label", type=int, default=50, metavar="N", help="the most to write (default: 50)")
    grow.add_argument("--seed", type=int, default=0, metavar="N")
    grow.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .csv, .tsv or .jsonl file")
    grow.add_argument("--overwrite", action="store_true", help="replace the file if it exists")
    grow.set_defaults(format=None)
    _add_reading(grow, "text_column", "label_column", "skip_bad")


def _add_baselines(commands: Any) -> None:
    summary = "make a classic model to compare with"
    kinds = commands.add_parser("baseline", help=summary, description=f"{summary.capitalize()}.", allow_abbrev=False)
    kinds = kinds.add_subparsers(dest="baseline", metavar="KIND", required=True)

    arrays = "a .npy file of [rows, ...], or a .npz file with x_train and perhaps y_train"
    for name, summary, table, folder in (
        ("ngram", "count a Kneser-Ney language model", NGRAM_OPTIONS, {"validation": True}),
        ("word2vec", "train word vectors; needs gensim", WORD2VEC_OPTIONS, {}),
        ("lsa", "find word and text vectors by latent semantic analysis", LSA_OPTIONS, {}),
        ("autoencoder", "train a dense autoencoder for arrays", AUTOENCODER_OPTIONS, {"data": arrays, "resume": True}),
    ):
        parser = _command(kinds, name, "baselines", summary, model=False, device=False)
        _add_run_folder(parser, **folder)
        _add_options(parser, table)


def _add_word_commands(commands: Any) -> None:
    neighbours = _command(commands, "neighbours", "baselines", "list the words nearest to a word", device=False)
    neighbours.add_argument("word", metavar="WORD")
    analogy = _command(
        commands, "word-analogy", "baselines", "complete: one word is to another as a third is to what", device=False
    )
    analogy.add_argument("words", nargs="*", metavar="WORD")
    analogy.add_argument("--questions", metavar="FILE", help="instead, score a file of four words a line")
    analogy.add_argument(
        "--most-words", type=int, default=30_000, metavar="N", help="hold those to the commonest words (default: 30000)"
    )
    for parser in (neighbours, analogy):
        parser.add_argument("-n", "--n", type=int, default=10, help="how many (default: 10)")
        parser.add_argument("--json", action="store_true")
