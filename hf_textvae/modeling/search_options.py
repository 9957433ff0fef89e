"""The options of `generate` that our own search covers."""

from dataclasses import dataclass
from typing import Any

from transformers import GenerationConfig, NoBadWordsLogitsProcessor

from hf_textvae_runtime.search import SearchOptions

# What the stock loop takes for an option that nothing sets. Transformers keeps its table private; a test compares them.
_STOCK_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(
        ("do_sample", "early_stopping", "output_scores", "return_dict_in_generate", "remove_invalid_values"), False
    ),
    **dict.fromkeys(("num_beams", "num_beam_groups", "num_return_sequences", "temperature", "top_p", "typical_p"), 1),
    **dict.fromkeys(("length_penalty", "repetition_penalty", "encoder_repetition_penalty"), 1),
    **dict.fromkeys(("min_length", "no_repeat_ngram_size", "encoder_no_repeat_ngram_size"), 0),
    **dict.fromkeys(("epsilon_cutoff", "eta_cutoff", "diversity_penalty"), 0),
    **dict.fromkeys(("bad_words_ids", "suppress_tokens", "begin_suppress_tokens"), None),
    **dict.fromkeys(("forced_bos_token_id", "forced_eos_token_id", "exponential_decay_length_penalty"), None),
    "max_length": 20,
    "top_k": 50,
    "use_cache": True,
    "num_assistant_tokens": 20,
    "num_assistant_tokens_schedule": "constant",
    "assistant_confidence_threshold": 0.4,
    "assistant_lookbehind": 10,
    "target_lookbehind": 10,
}
MISPLACED_OPTIONS = _STOCK_DEFAULTS.keys() - {"use_cache"}  # in a model's own config, where the stock loop objects
_WITHOUT_EFFECT = ("transformers_version", "tokenizer", "bos_token_id", "decoder_start_token_id")


@dataclass(frozen=True, kw_only=True)
class GenerateOptions(SearchOptions):
    pad_token_id: int
    masks: list[Any]  # stock processors that only forbid tokens
    steering: list[Any]  # processors with `for_inputs`, which may raise scores too
    return_dict: bool


def changed_options(*configs: GenerationConfig | None) -> dict[str, Any]:
    """What the configs set, the later over the earlier."""
    return {
        name: value
        for config in configs
        if config is not None
        for name, value in vars(config).items()
        if value is not None and not name.startswith("_")
    }


def supported_options(options: dict[str, Any], vocab_size: int) -> GenerateOptions | None:
    """None if any option is unknown or out of range: the stock loop then obeys it, or says what is wrong."""
    rest = _STOCK_DEFAULTS | options
    try:
        ends, pad = rest.pop("eos_token_id"), rest.pop("pad_token_id", None)
        ends = [int(end) for end in ends] if isinstance(ends, list | tuple) else [int(ends)]
        bad_words = rest.pop("bad_words_ids")
        masks = [] if bad_words is None else [NoBadWordsLogitsProcessor(bad_words, ends)]
        search = GenerateOptions(
            num_beams=rest.pop("num_beams"),
            num_return_sequences=rest.pop("num_return_sequences"),
            max_new_tokens=rest.pop("max_new_tokens"),
            min_new_tokens=rest.pop("min_new_tokens", None) or 0,
            length_penalty=float(rest.pop("length_penalty")),
            early_stopping=rest.pop("early_stopping"),
            no_repeat_ngram_size=rest.pop("no_repeat_ngram_size") or 0,
            do_sample=bool(rest.pop("do_sample")),
            temperature=float(rest.pop("temperature")),
            top_k=rest.pop("top_k") or 0,
            top_p=float(rest.pop("top_p")),
            eos_token_ids=ends,
            pad_token_id=ends[0] if pad is None else int(pad),
            masks=masks,
            steering=list(rest.pop("logits_processor", None) or ()),
            return_dict=bool(rest.pop("return_dict_in_generate", False)),
            on_finished=rest.pop("on_finished", None),
        )
    except (KeyError, IndexError, TypeError, ValueError):
        return None
    is_covered = all(_changes_nothing(name, value) for name, value in rest.items()) and _is_in_range(search, vocab_size)
    return search if is_covered else None


def _changes_nothing(name: str, value: Any) -> bool:
    if value is None or name in _WITHOUT_EFFECT:
        return True
    usual = _STOCK_DEFAULTS.get(name)
    return value is False if usual is None else isinstance(value, int | float | str) and value == usual


def _is_in_range(search: GenerateOptions, vocab_size: int) -> bool:
    least = (
        (search.num_beams, 1),
        (search.num_return_sequences, 1),
        (search.max_new_tokens, 1),
        (search.min_new_tokens, 0),
        (search.no_repeat_ngram_size, 0),
        (search.top_k, 0),
    )
    if not all(isinstance(count, int) and count >= lowest for count, lowest in least):
        return False
    if not all(hasattr(processor, "for_inputs") for processor in search.steering):
        return False
    if not all(0 <= end < vocab_size for end in search.eos_token_ids):
        return False
    if search.do_sample:
        return search.num_beams == 1 and search.temperature > 0 and 0 <= search.top_p <= 1
    return (
        search.num_return_sequences <= search.num_beams
        and search.early_stopping in (True, False, "never")
        and search.fills_its_beams(vocab_size)
    )
