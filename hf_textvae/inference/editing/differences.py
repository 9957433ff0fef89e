"""What two texts share, word by word."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from ...data.spans import word_spans
from ...data.words import split_words

Change = tuple[str, str, str]  # what stays, and then what goes and what comes in its place


def wording_kept(before: str, after: str) -> float:
    """Words that the two share in order, as a share of the words of both."""
    return SequenceMatcher(None, split_words(before), split_words(after), autojunk=False).ratio()


def changes(before: str, after: str) -> Iterator[Change]:
    """Of a sentence. What stays and what comes make up `after`."""
    old, new = word_spans(before), word_spans(after)
    had, has = [[text[start:end] for start, end in spans] for text, spans in ((before, old), (after, new))]
    done = 0
    for kind, first, last, new_first, new_last in SequenceMatcher(None, had, has, autojunk=False).get_opcodes():
        if kind != "equal":
            start = new[new_first][0] if new_first < len(new) else len(after)
            end = new[new_last - 1][1] if new_last > new_first else start
            yield after[done:start], before[old[first][0] : old[last - 1][1]] if last > first else "", after[start:end]
            done = end
    yield after[done:], "", ""


def marked(parts: list[Change]) -> str:
    """As `git diff --word-diff` writes it."""
    return "".join(kept + f"[-{gone}-]" * bool(gone) + f"{{+{come}+}}" * bool(come) for kept, gone, come in parts)
