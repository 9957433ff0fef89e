"""Figures and verdicts on the terminal."""

import shlex
from typing import TYPE_CHECKING, Any

from hf_textvae.publishing.figures import array_rows, figure_rows
from hf_textvae_options import flag

if TYPE_CHECKING:
    from hf_textvae.training.train import TrainingResult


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


def print_figures(
    figures: dict[str, Any], model: str, data: str | None = None, reading: dict[str, Any] | None = None
) -> None:
    """Ends with the verdict and the next command, filled in with the user's own paths where they are known."""
    if "verdict" not in figures:  # a task without an evaluator
        return _print_rows([(name, str(value)) for name, value in figures.items()])
    _print_rows(figure_rows(figures))
    print(f"\nVerdict: {figures['verdict']}")
    for line in figures["evidence"]:
        print(f"  {line}")
    known = {"MODEL": model, "NEW_DIR": f"{model.rstrip('/')}-2", "DATA": data}
    words = [shlex.quote(path) if (path := known.get(word)) else word for word in figures["next_command"].split()]
    for name, value in (reading or {}).items() if "train" in words[:2] else ():
        words.append(flag(name) + ("" if value is True else f"={shlex.quote(value)}"))
    print(f"\nTry next: {' '.join(words)}")


def print_attribute(report: dict[str, Any]) -> None:
    print(
        f"Its value is read rightly in {report['accuracy']:.0%} of {report['held_out_texts']:,} held-out texts.",
        f"Of {report['edited_texts']} edits, {report['edit_success']:.0%} succeed by a judge that took no part in them "
        f"(and is right on {report['judge_accuracy']:.0%} of their sources); {report['declined']:.0%} are declined.",
        f"Those that are made keep {report['wording_kept']:.0%} of the wording.",
        sep="\n",
    )
