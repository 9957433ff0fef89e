"""Counting an n-gram model into a folder like any other model's."""

import math
import os
from dataclasses import asdict
from typing import Any

from ..data.columns import ReadOptions
from ..data.tokenizer import tokenizer_for
from ..evaluation.assess import Material, measure, tokenize_table
from ..evaluation.findings import Effort
from ..evaluation.kneser_ney import USUAL_ORDER, count_ngrams
from ..inference.decoding import check_count
from ..modeling.errors import InputError
from ..modeling.provenance import Provenance
from ..training.building import generation_config
from ..training.closing import judge_run, write_run
from ..training.conduct import TrainingResult
from ..training.corpus import read_corpus
from ..training.finishing import FinishingSteps
from ..training.preparation import within_limits
from ..training.run_folder import RunFolder
from ..training.settings import Settings
from ..training.starting import vocabulary_options

HIGHEST_ORDER = 16
OPTIONS = ("tokenizer", "vocab_size", "max_length", "seed", "license", "language", *ReadOptions.__dataclass_fields__)


def build_ngram(
    data: Any,
    out: str | os.PathLike[str],
    order: int = USUAL_ORDER,
    *,
    validation: Any = None,
    overwrite: bool = False,
    **options: Any,
) -> TrainingResult:
    """An interpolated modified Kneser-Ney model. Data is read, tokenized and held out as by `train`."""
    check_count("order", order)
    if order > HIGHEST_ORDER:
        raise InputError(f"order is {order}; give {HIGHEST_ORDER} or less. Past 5, words gain next to nothing.")
    settings, folder = Settings.limited_to(OPTIONS, options, "lm"), RunFolder(out)
    with folder.locked():
        folder.check(False, overwrite)
        corpus = read_corpus(data, validation, settings)
        chosen = vocabulary_options(settings)
        tokenizer = tokenizer_for(
            corpus.train.table, corpus.train.rows, chosen["tokenizer"], chosen["vocab_size"], chosen["max_length"]
        )
        splits = [tokenize_table(part.table, part.rows, tokenizer) for part in (corpus.train, corpus.held_out)]
        train, held_out = within_limits(corpus, splits, (chosen["max_length"],) * 2, "raise --max-length")

        model = count_ngrams(train.texts, tokenizer, order, max_position_embeddings=chosen["max_length"])
        model.generation_config = generation_config("lm", tokenizer, train.texts, math.inf)
        model.config.training_summary = {
            "command": "baseline ngram",
            "settings": {"order": order} | chosen | {"vocab_size": len(tokenizer)},
            "training_texts": len(train),
            "columns": settings.reading.named_columns,
            "no_header": settings.reading.no_header,
            "redact": settings.reading.redact,
            **{name: getattr(settings, name) for name in ("seed", "license", "language")},
        }
        model.config.provenance = asdict(Provenance(personal_data=corpus.personal_data, data_was_counted=True))
        trained_on, steps, findings = corpus.training_hashes(), FinishingSteps(can_resume=False), None
        with steps.attempt("evaluating it"):
            material = Material.at(corpus.held_out.table, corpus.held_out.rows, held_out)
            measured = measure(model, tokenizer, material, Effort(drawn_texts=100), trained_on)
            judge_run(model, tokenizer, train.texts, material, measured)
            findings = measured
        identity = {"the command": "baseline ngram"}
        return write_run(folder, model, tokenizer, corpus, trained_on, findings, [], steps, identity)
