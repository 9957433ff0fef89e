"""The classics, fitted to a model's own training texts and scored on the texts that it is evaluated on."""

from typing import Any

from transformers import PreTrainedTokenizerFast

from ..data.dataset import Examples, TokenRows
from ..data.holdout import sample_rows
from ..evaluation.dataset import EvalDataset
from ..evaluation.kneser_ney import count_baseline
from ..evaluation.language import ngram_figures
from ..evaluation.latent import linear_probe
from ..inference.scoring import sequence_losses
from ..modeling.errors import InputError
from ..modeling.text_model import TextModel
from ..progress import say
from .training_data import TrainingTexts
from .word_fitting import has_gensim, lsa, word2vec

MAX_PROBE_TEXTS = 200_000  # to fit word vectors on


def baseline_figures(
    model: TextModel, tokenizer: PreTrainedTokenizerFast, dataset: EvalDataset, train: TrainingTexts, seed: int
) -> dict[str, Any]:
    """The word vectors have as many numbers as the model's latent."""
    table, rows = train.table, train.rows_apart_from(dataset)
    whose = "the model's own" if train.are_the_models else "not known to be the model's own"
    ngram = count_baseline(TokenRows.encode(table.values("text", rows), tokenizer), tokenizer, dataset)
    figures = ngram_figures(
        ngram.config.order, sequence_losses(ngram, Examples(dataset.examples.texts)), tokenizer, dataset
    )
    figures |= {
        "baseline_texts": f"{len(rows)} texts, {whose}",
        "lsa_probe_accuracy": None,
        "word2vec_probe_accuracy": None,
    }
    if (size := getattr(model.config, "latent_size", None)) is None:
        return figures
    if not any(dataset.labels):
        say("To set the latents beside LSA and word2vec too, name a column of classes with `label_column`.")
        return figures
    fits: dict[str, Any] = {"lsa": lsa}
    if has_gensim():
        fits["word2vec"] = lambda texts, **options: word2vec(texts, threads=1, **options)
    else:
        say("word2vec is left out. It needs `pip install gensim`.")
    rows = rows[sample_rows(len(rows), MAX_PROBE_TEXTS)]
    for name, fit in fits.items():
        try:
            vectors = fit(table.values("text", rows), size=size, seed=seed).embed(dataset.texts)
        except InputError:
            say(f"{name} is left out, since too few words occur twice.")
            continue
        # At unit variance, like a VAE's latents, or the probe's penalty would hold them back.
        probe = linear_probe(vectors / vectors.std(0).clip(min=1e-9), dataset.labels)
        figures[f"{name}_probe_accuracy"] = probe["probe_accuracy"]
    return figures
