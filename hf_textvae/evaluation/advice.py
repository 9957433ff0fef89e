"""What to try next: the likely cause of a verdict, and the command for it. Capitals in a command stand for paths."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from hf_textvae_options import TRAINING_OPTIONS, flag

from ..modeling.pretrained import FROM_SCRATCH, ROLES
from ..modeling.summary import TrainingSummary
from .dataset import EvalDataset
from .expectation import DEFAULT_SEQ2SEQ, FEW_PAIRS, LONG_TEXT, is_english, usual_words
from .verdict import LIKELIHOOD_SHARE, OVERFITTED_RISE, has_changed

# Those that make the next run the same kind of model. All others go back to their defaults.
KEPT_OPTIONS = ["task", "encoder", "encoder_tuning", "meaning_size", "init", "decoder", "decoder_tuning"]
KEPT_OPTIONS += ["mixer", "encoder_mixer", "window", "dilation", "rate"]
ENOUGH_EPOCHS = {False: 12, True: 3}  # after which more bring little, by whether the decoder is pretrained
PAST_ITS_BEST = 0.7  # the share of its steps, before which a run was at its best
LONGER = 3
MIN_MINUTES = 5
USES = {
    "likelihood": "textvae sample MODEL -n 10",
    "reconstruct": "textvae sample MODEL -n 10",
    "sample": "textvae sample MODEL -n 10",
    "search": "textvae cluster MODEL DATA",
    "edit": "textvae edit MODEL TEXT --to VALUE",
    "caption": "textvae caption MODEL INPUT",
}
_WITH_TRAINING_DATA = (
    "Its baseline needs the training data.",
    "textvae evaluate MODEL DATA --baseline-data TRAINING_DATA",
)
# By the main job that has no grade, unless its examples were only too few.
TO_GRADE = {
    "too few": (
        "The held-out examples are too few to tell. Give it a few hundred.",
        "textvae evaluate MODEL MORE_DATA",
    ),
    "likelihood": _WITH_TRAINING_DATA,
    "sample": _WITH_TRAINING_DATA,
    "search": (
        "Only labelled texts can tell how well it searches.",
        "textvae evaluate MODEL DATA --label-column LABEL",
    ),
    "edit": ("Too few edits were tried.", "textvae fit-attribute MODEL DATA --label-column LABEL --overwrite"),
}


@dataclass(frozen=True)
class Remedy:
    cause: str
    advice: str
    options: dict[str, Any] = field(default_factory=dict)  # None takes one away
    data: str = "DATA"


def advise(figures: dict[str, Any], run: TrainingSummary, dataset: EvalDataset) -> dict[str, Any]:
    verdict = figures["verdict"]
    if verdict == "healthy":
        return {"cause": None, "advice": None, "next_command": USES.get(figures["main_job"], USES["sample"])}
    if verdict == "unknown" and not has_changed(run):
        job = figures["jobs"][figures["main_job"]]
        advice, command = TO_GRADE[
            "too few" if job["too_few"] and figures["main_job"] != "edit" else figures["main_job"]
        ]
        return {"cause": "not graded", "advice": advice, "next_command": command}
    remedy = next(_remedies(figures, run, dataset))
    options = _same_kind(figures, run) | {"minutes": max(MIN_MINUTES, round(run.minutes or 0))} | remedy.options
    options |= run.columns | {"no_header": run.no_header or None, "redact": run.redact or None}
    words = ["textvae", "train", remedy.data, "--out", "NEW_DIR"]
    for name, value in options.items():
        words += [] if value is None else [flag(name)] if value is True else [flag(name), str(value)]
    return {"cause": remedy.cause, "advice": remedy.advice, "next_command": shlex.join(words)}


def _remedies(figures: dict[str, Any], run: TrainingSummary, dataset: EvalDataset) -> Iterator[Remedy]:
    """The likeliest first. The last always applies."""
    if figures["verdict"] == "unknown":
        fresh = dict.fromkeys(KEPT_OPTIONS[1:-1]) | {"init": "MODEL"}
        yield Remedy("changed weights", "A run from these weights will measure them.", fresh)
    if run.command:  # it was counted, not trained
        yield Remedy("settings", "Counting does no better than this. A network usually does.", {"task": "lm"})
    if (run.rise_above_best or 0) > OVERFITTED_RISE:
        yield Remedy("settings", "It kept its last weights, and earlier ones were better. The default keeps the best.")
    yield from (_for_a_latent if "kl" in figures else _for_other_models)(figures, run, dataset)
    if not _has_used_up_its_data(figures, run):
        advice = "It had too little time: it was still learning when the run ended."
        yield Remedy("too little time", advice, {"minutes": max(MIN_MINUTES, round(LONGER * (run.minutes or 0)))})
    advice = "More data is needed: it has learnt what this much can teach. Give it five times as much."
    yield Remedy("too few texts", advice, {"encoder": None} if dataset.has_images else {}, "MORE_DATA")


def _for_a_latent(figures: dict[str, Any], run: TrainingSummary, dataset: EvalDataset) -> Iterator[Remedy]:
    usual = run.default_rate or 16
    if figures["verdict"] == "collapsed":
        rate = {"rate": max(8, round(usual))}
        yield Remedy("settings", "The latent was allowed to carry too little. A fixed rate keeps it in use.", rate)
    if figures["verdict"] == "prior_mismatch":
        advice = "The latent carries so much that no prior fits it. A lower rate mends sampling, at a cost in wording."
        yield Remedy("settings", advice, {"rate": max(1, round(min(figures["kl"] / 2, usual)))})
    if figures["main_job"] != "reconstruct":
        return
    if (words := usual_words(dataset.texts)) > LONG_TEXT and not run.split_sentences:
        advice = f"Texts of {words} words are too long for one latent, which holds about a sentence."
        yield Remedy("texts too long", advice, {"split_sentences": True})
    if figures["kl"] < 0.7 * usual and run.settings.get("rate", 0) < 0.7 * usual:
        advice = f"A rate of {figures['kl']:.0f} is too low to hold these texts; the default is higher."
        yield Remedy("settings", advice, {"rate": None})


def _for_other_models(figures: dict[str, Any], run: TrainingSummary, dataset: EvalDataset) -> Iterator[Remedy]:
    reads_images, is_few = dataset.has_images, (run.training_texts or 0) < FEW_PAIRS
    if reads_images and run.encoder == FROM_SCRATCH:
        advice = "Learning to see takes far more pictures and time. The default encoder is pretrained."
        yield Remedy("too few texts", advice, {"encoder": None})
    if is_few and not (reads_images or run.decoder) and is_english(dataset.texts, dataset.sources):
        start = {"init": DEFAULT_SEQ2SEQ} if dataset.sources[0] else {"decoder": ROLES["decoder"][1]}
        advice = "The texts are too few to learn a language from. A pretrained model knows it already."
        yield Remedy("too few texts", advice, dict.fromkeys(KEPT_OPTIONS[1:]) | start)
    if figures["verdict"] == "collapsed" and _has_used_up_its_data(figures, run):
        advice = "Its sources told it nothing. Check that they go with their texts; if so, more data is needed."
        yield Remedy("unrelated sources", advice, data="MORE_DATA")


def _has_used_up_its_data(figures: dict[str, Any], run: TrainingSummary) -> bool:
    was_better_earlier = (run.kept_step or 0) < PAST_ITS_BEST * (run.steps or 0)
    has_read_enough = (run.epochs or 0) >= ENOUGH_EPOCHS[bool(run.decoder)]
    return figures["verdict"] == "overfitted" or was_better_earlier or has_read_enough


def _same_kind(figures: dict[str, Any], run: TrainingSummary) -> dict[str, Any]:
    """The options that are not defaults, and that say what kind of model it is."""
    options: dict[str, Any] = run.settings | {"task": figures["task"], "encoder": run.encoder, "decoder": run.decoder}
    options |= {"meaning_size": None, "window": options.get("window") or None}
    if options.get("rate", 0) > LIKELIHOOD_SHARE * (run.default_rate or 0):
        options["rate"] = None
    usual_encoder = ROLES["text encoder" if "kl" in figures else "image encoder"][1]
    if "kl" in figures and not run.settings.get("meaning_size"):  # which a VAE has unless it is told otherwise
        options |= {"encoder": FROM_SCRATCH} if run.encoder in (None, FROM_SCRATCH) else {"meaning_size": 0}
    elif run.encoder == usual_encoder:
        options["encoder"] = None
    if run.fixed_by_init == ["decoder"]:  # a whole encoder-decoder
        options |= {"decoder": None, "decoder_tuning": None, "init": run.init}
    kept = {name: options.get(name) for name in KEPT_OPTIONS if options.get(name) != TRAINING_OPTIONS[name].default}
    return kept | {"main_job": run.main_job, "split_sentences": run.split_sentences}
