"""What a captioner is given once its weights are trained: the settings of its search, a ranker and a confidence."""

from functools import partial

import numpy as np
from transformers import PreTrainedTokenizerFast

from ..data.dataset import Sources
from ..data.words import repeats_words
from ..evaluation.text_metrics import Cider, RougeL
from ..inference.captioning import decode_sources, usual_beams, written_pairs
from ..inference.confidence import read_pairs
from ..inference.consensus import store_consensus
from ..inference.decoding import generation_kwargs
from ..modeling.source_conditioned import SourceConditionedModel
from .confidence import fit_scale, pooled_sources, usual_sources
from .consensus import fit_consensus
from .search_tuning import best_setting, texts_by_setting, usual_setting

SUMMARY_SHARE = 0.6  # of a source's tokens
Pairs = tuple[Sources, list[list[str]]]  # distinct sources, and each one's texts


def finish_captioner(
    model: SourceConditionedModel, tokenizer: PreTrainedTokenizerFast, known: Pairs, held_out: Pairs, blocked: int
) -> None:
    """`blocked` is the `no_repeat_ngram_size` to beat."""
    sources, references = held_out
    written = np.mean([len(tokenizer(own[0])["input_ids"]) for own in references])
    condenses = model.config.reads_images or bool(written < SUMMARY_SHARE * sources.lengths.mean())
    score = partial((Cider if model.config.reads_images else RougeL).each, references=references)
    may_repeat = np.array([any(map(repeats_words, own)) for own in references])
    choose = partial(best_setting, score=score, may_repeat=False if model.config.reads_images else may_repeat)
    by_setting = texts_by_setting(model, tokenizer, sources)
    # Where blocking changes nothing on these few sources, it is kept for the others.
    by_setting = dict(sorted(by_setting.items(), key=lambda item: item[0].no_repeat_ngram_size != blocked))
    setting = choose(by_setting, usual=usual_setting(by_setting, references, blocked, condenses))
    model.generation_config.update(**setting._asdict())
    texts, pooled = by_setting[setting], pooled_sources(model, known[0])

    has_features = model.config.reads_images and model.config.encoder_is_frozen
    if has_features and (consensus := fit_consensus(pooled.sum(1), known[1])):
        store_consensus(model, consensus)
        ranked = [
            own[0].text for own in decode_sources(model, tokenizer, sources, generation_kwargs(usual_beams(model)))
        ]
        if choose({"ranked": ranked, "plain": texts}, usual="ranked") == "ranked":
            texts = ranked
        else:
            model.config.consensus = None

    familiar, reading = usual_sources(pooled[:, 0]), read_pairs(model, written_pairs(model, tokenizer, texts, sources))
    fit_scale(familiar, reading, RougeL.each(texts, references)).store(model, familiar)
