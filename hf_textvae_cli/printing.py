"""Figures and verdicts on the terminal."""

import shlex
from typing import TYPE_CHECKING, Any

from hf_textvae.progress import printable
from hf_textvae.publishing.figures import array_rows, figure_rows, job_rows
from hf_textvae_options import flag

if TYPE_CHECKING:
    from hf_textvae.training.train import TrainingResult

SHOWN_CHARACTERS = 200


def _print_rows(rows: list[tuple[str, str]]) -> None:
    width = max(len(label) for label, _ in rows)
    for label, value in rows:
        print(f"  {label:<{width}}  {value}")


def print_saved(result: TrainingResult) -> bool:
    """Returns whether there are figures to follow."""
    if result.is_main_process:
        report = f" and a report in {result.report}" if result.report.exists() else ""
        print(f"Saved the model in {result.out}{report}." + " On held-out data:\n" * bool(result.figures))
    return bool(result.figures)


def print_array_figures(figures: dict[str, Any]) -> None:
    _print_rows(array_rows(figures))
    print(f"\n{figures['comparison']}")


def print_figures(figures: dict[str, Any]) -> None:
    """The technical ones."""
    _print_rows(figure_rows(figures))
    print("", *(f"  {line}" for line in figures["evidence"]), "", sep="\n")


def print_outcome(
    result: TrainingResult, model: str, data: str | None = None, reading: dict[str, Any] | None = None
) -> None:
    """Of a run: its jobs, a few outputs and its verdict."""
    if "verdict" not in result.figures:  # a task without an evaluator
        return _print_rows([(name, str(value)) for name, value in result.figures.items()])
    print_jobs(result.figures)
    if result.examples:
        print("Typical outputs:")
        for given, written in result.examples:
            lines = (
                [written]
                if given is None
                else [given[:SHOWN_CHARACTERS] + "..." * (len(given) > SHOWN_CHARACTERS), f"-> {written}"]
            )
            print(*(printable(f"  {line}") for line in lines), sep="\n")
        print()
    print_verdict(result.figures, model, data, reading)


def print_jobs(figures: dict[str, Any]) -> None:
    if rows := job_rows(figures):
        width = max(len(row.job) for row in rows)
        for job, grade, summary, score in rows:
            print(f"  {job:<{width}}  {grade:<4}  {summary}" + f"\n{'':<{width + 10}}{score}" * bool(score))
        print()


def print_verdict(
    figures: dict[str, Any], model: str, data: str | None = None, reading: dict[str, Any] | None = None
) -> None:
    """With the next command, filled in with the user's own paths where they are known."""
    print(f"Verdict: {figures['verdict']}")
    if figures.get("advice"):
        print(f"  {figures['advice']}")
    known = {"MODEL": model, "NEW_DIR": f"{model.rstrip('/')}-2", "DATA": data}
    words = [known.get(word) or word for word in shlex.split(figures["next_command"])]
    for name, value in (reading or {}).items() if words[1] == "train" else ():
        if flag(name) not in words:
            words.append(flag(name) + ("" if value is True else f"={value}"))
    print("\n" + printable(f"Try next: {shlex.join(words)}"))


def print_attribute(report: dict[str, Any]) -> None:
    print(
        f"Its value is read rightly in {report['accuracy']:.0%} of {report['held_out_texts']:,} held-out texts.",
        f"Of {report['edited_texts']} edits, {report['edit_success']:.0%} succeed by a judge that took no part in them "
        f"(and is right on {report['judge_accuracy']:.0%} of their sources); {report['declined']:.0%} are declined.",
        f"Those that are made keep {report['wording_kept']:.0%} of the wording.",
        sep="\n",
    )
