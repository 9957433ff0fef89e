"""What a translator's training pairs say of how to split a paragraph for it."""

import bz2
from collections import Counter

import numpy as np

from hf_textvae_runtime.paragraphs import BETWEEN_WORDS, Paragraph

MAX_SEVERAL = 0.2  # the share of a sentence translator's training sources that have several sentences
MAX_MERGED = 0.03  # and the share whose several sentences became one text, as a question's become one query
INFORMATION_RATIO = 1.6  # a translation holds as much as its source, within this factor; a summary far less
MIN_CORRELATION = 0.6  # between the lengths of sources and texts
STEADY_RATIO = 0.2  # the deviation of the logarithm of their ratio, for sources that are all of about one length
MIN_UNSTOPPED = 0.02  # the share of sources without a last full stop, from which one may be missing in a paragraph too
MIN_OPENINGS = 30  # sources that a word must start to count as an opener, for each time that it stands within one


def translates_sentences(sources: list[str], texts: list[str]) -> bool:
    """Whether pairs are single sentences, each with a text that says as much and is as long as its source needs."""
    several = np.array([[len(Paragraph.of(text).sentences) > 1 for text in side] for side in (sources, texts)])
    if several[0].mean() > MAX_SEVERAL or (several[0] & ~several[1]).mean() > MAX_MERGED:
        return False
    sizes = [len(bz2.compress("\n".join(side).encode())) for side in (sources, texts)]
    lengths = np.log([[len(text) for text in side] for side in (sources, texts)])
    follows = np.cov(lengths)[0, 1] > MIN_CORRELATION * lengths.std(1, ddof=1).prod()
    is_steady = np.std(lengths[0] - lengths[1]) < STEADY_RATIO
    return max(sizes) <= INFORMATION_RATIO * min(sizes) and bool(follows or is_steady)


def sentence_openers(sources: list[str]) -> list[str]:
    """Common words that have their capital only at the start, if these writers often leave out the full stop."""
    if np.mean([source[-1].isalpha() for source in sources]) < MIN_UNSTOPPED:
        return []
    first = Counter(source.split()[0] for source in sources)
    within = Counter(found[1] for source in sources for found in BETWEEN_WORDS.finditer(source))
    ordinary = {word for source in sources for word in source.split()[1:]}  # so that no name is among them
    return sorted(
        word
        for word, count in first.items()
        if count >= MIN_OPENINGS * (within[word] + 1) and word.istitle() and word.lower() in ordinary
    )
