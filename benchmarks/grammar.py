"""The demo's model against the exact facts of the built-in grammar. Usage: grammar.py MODEL"""

import sys

import numpy as np

from hf_textvae import TextVAE
from hf_textvae.data import synthetic


def main(model):
    vae, fresh, labelled = (
        TextVAE.from_pretrained(model),
        synthetic.generate(2000, seed=101),
        synthetic.generate(2000, seed=102),
    )
    texts = [review.text for review in fresh]
    figures = vae.evaluate(texts, keep_training_texts=True)  # the entropy is that of all draws
    print(
        f"entropy {synthetic.entropy():.2f};",
        *(f"{name} {figures[name]:.2f} ± {figures[f'{name}_stderr']:.2f};" for name in ("nll", "nll_fitted_prior")),
    )
    paths = [vae.interpolate(a, b) for a, b in zip(texts[:200], texts[200:400], strict=True)]
    parses = np.array([[synthetic.parse(text) is not None for text in path] for path in paths])
    print(f"interpolation steps that parse: {parses.mean():.1%}; without the ends: {parses[:, 1:-1].mean():.1%}")
    print(f"samples that parse: {np.mean([synthetic.parse(text) is not None for text in vae.sample(500, seed=0)]):.1%}")
    vae.fit_attribute(
        "tense", [review.text for review in labelled], [review.tense for review in labelled], editor="none"
    )
    right = []
    for tense in synthetic.TENSES:
        sources = [review for review in fresh[:500] if review.tense != tense]
        edited = map(synthetic.parse, vae.edit([review.text for review in sources], "tense", to=tense))
        right += [
            new is not None and (new.tense, new.topic) == (tense, old.topic)
            for new, old in zip(edited, sources, strict=True)
        ]
    print(f"tense edits that parse, change the tense and keep the topic: {np.mean(right):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
