"""A model's card, written from the figures of its own run. It quotes no text of the data and names no path."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any, cast

import yaml
from huggingface_hub import EvalResult, ModelCard, ModelCardData

from hf_textvae_options import flag

from ..modeling.card_files import CARD, CARD_MODEL_ID, NO_FIGURES, inherited_card
from ..modeling.errors import InputError
from ..modeling.folders import CONFIG, replacing_files
from ..modeling.pretrained import FROM_SCRATCH
from ..modeling.provenance import results_name
from ..modeling.summary import TrainingSummary
from ..modeling.text_model import TextModel
from ..modeling.versions import TRANSFORMERS_VERSIONS
from .figures import SHOWN, figure_rows, job_rows

PLACEHOLDERS = ("EDITOR", "none", FROM_SCRATCH, "ENCODER", "DECODER", "MODEL")
_HELD_OUT = {
    "dataset_type": "held-out",
    "dataset_name": "Held-out part of the training data",
    "dataset_split": "validation",
}
_CAPTIONING = """from transformers import AutoModel, AutoProcessor

model = AutoModel.from_pretrained("{id}", trust_remote_code=True)
processor = AutoProcessor.from_pretrained("{id}", trust_remote_code=True)
tokens = model.generate(**processor(SOURCE))
print(processor.batch_decode(tokens, skip_special_tokens=True))"""
_WITH_TWO_TOKENIZERS = """from transformers import AutoModel, AutoProcessor, pipeline

write = pipeline("text-generation", model="{id}", trust_remote_code=True)
print(write("", num_return_sequences=3))  # an empty prompt draws latents from the prior

model = AutoModel.from_pretrained("{id}", trust_remote_code=True)
processor = AutoProcessor.from_pretrained("{id}", trust_remote_code=True)  # the encoder has its own tokenizer
print(model.encode(**processor("A short text.")).mean)"""

_WITH_MEANING = " The first {} are its meaning, from a frozen sentence encoder, and the rest its wording."

# field of the config: what `generate` alone does not do
_BESIDES_GENERATE = {
    "by_sentence": "splits a text into sentences, of which `generate` translates only one",
    "consensus": "ranks the beams by consensus, which `generate` does not",
}
_WITH_THE_PACKAGE = "The figures below are those of `hf_textvae.load(...).caption(...)`. It {}."

USAGE_WITH_TWO_TOKENIZERS = {"vae": _WITH_TWO_TOKENIZERS}

# task: (title, pipeline tag, what it is, usage)
KINDS = {
    "vae": (
        "Text VAE",
        "text-generation",
        "A variational autoencoder for short texts. It turns a text into {latent_size} numbers, "
        "and such numbers into text.",
        """from transformers import pipeline

write = pipeline("text-generation", model="{id}", trust_remote_code=True)
print(write("", num_return_sequences=3))  # an empty prompt draws latents from the prior

embed = pipeline("feature-extraction", model="{id}", trust_remote_code=True)
print(embed("A short text."))  # the posterior mean""",
    ),
    "lm": (
        "Language model",
        "text-generation",
        "A small language model for short texts.",
        """from transformers import pipeline

write = pipeline("text-generation", model="{id}", trust_remote_code=True)
print(write("", num_return_sequences=3))""",
    ),
    "caption of images": (
        "Image captioner",
        "image-text-to-text",
        "Writes a caption for a photograph.",
        _CAPTIONING.replace("SOURCE", 'images="photo.jpg"'),
    ),
    "caption": (
        "Text-to-text model",
        "translation",
        "Writes one text from another, as in the pairs it was trained on.",
        _CAPTIONING.replace("SOURCE", 'text="A short text."'),
    ),
}


def card_bytes(model: TextModel) -> bytes:
    """The card that came with the model may have been edited, and is kept."""
    return inherited_card(model) or write_card(model).encode()


def write_card(model: TextModel) -> str:
    config, summary = model.config, TrainingSummary.of(model.config)
    title, pipeline_tag, description, usage = KINDS[model.task + " of images" * config.reads_images]
    if config.encoder_has_tokenizer:
        usage = USAGE_WITH_TWO_TOKENIZERS.get(model.task, usage)
    editors = [saved["report"].get("editor") for saved in (getattr(config, "attributes", None) or {}).values()]
    names = dict.fromkeys([summary.encoder, summary.decoder, summary.init, *editors])
    bases = [name for name in names if name and name not in PLACEHOLDERS]
    metadata = ModelCardData(
        model_name=title,
        library_name="transformers",
        pipeline_tag=pipeline_tag,
        tags=["hf_textvae"],
        license=summary.license,
        language=summary.language,
        base_model=bases or None,
        eval_results=_results(summary.held_out, pipeline_tag, **_HELD_OUT) if summary.held_out else None,
    )
    sections = [
        f"---\n{metadata.to_yaml()}\n---\n\n# {title}",
        description.format(latent_size=getattr(model.config, "latent_size", None))
        + (_WITH_MEANING.format(size) if (size := getattr(config, "meaning_size", 0)) else "")
        + f" {model.describe_size()}, and was made with `hf_textvae`."
        + (f" It builds on {' and '.join(map(_code, bases))}, whose terms apply too." if bases else ""),
        *([_plain(summary.card_note)] if summary.card_note else []),
        *(_verdict_sections(summary.held_out) if summary.held_out else []),
        "## Use",
        _fenced(usage.format(id=CARD_MODEL_ID), "python"),
        f"That needs only torch and `transformers{TRANSFORMERS_VERSIONS}`"
        + (", and Pillow" if config.reads_images else "")
        + ". After `import hf_textvae`, no trust flag is needed.",
        *(_WITH_THE_PACKAGE.format(does) for field, does in _BESIDES_GENERATE.items() if getattr(config, field, None)),
        *(_run_sections(summary) if summary.held_out else ["## Results", NO_FIGURES]),
        "## Limits",
        "- It knows only the domain and language of its training data, and can repeat that data's errors and biases.\n"
        f"- It takes texts of up to {min(model.max_length, model.max_source_length)} tokens.\n"
        f"- {disclosure(model)}",
    ]
    return "\n\n".join(sections) + "\n"


def disclosure(model: TextModel) -> str:
    if model.holds_training_text:
        return (
            f"Its tables hold every run of up to {model.config.order} tokens in the training text, for anyone to read."
        )
    return "Its weights and vocabulary can reveal training text."


class CardToExtend:
    """A saved model's card, opened before an evaluation so that the work is not lost."""

    def __init__(self, model: str | os.PathLike[str], name: str) -> None:
        self.folder, self.name = Path(model).expanduser(), " ".join(name.split())
        if not (self.name and (self.folder / CARD).is_file() and (self.folder / CONFIG).is_file()):
            raise InputError(f"--add-to-card needs a name for the data, and a local model folder with its {CARD}.")
        self._read()
        self._results = self._results_now()

    def _results_now(self) -> str:
        try:
            return results_name(json.loads((self.folder / CONFIG).read_bytes()))
        except (ValueError, AttributeError) as error:
            raise InputError(f"{self.folder / CONFIG} is damaged. Copy the model again.") from error

    def _read(self) -> ModelCard:
        try:
            return ModelCard((self.folder / CARD).read_text("utf-8-sig"))
        except (ValueError, yaml.YAMLError) as error:
            raise InputError(f"The metadata at the top of {self.folder / CARD} cannot be read: {error}") from error

    def add(self, figures: dict[str, Any]) -> None:
        """In place of an earlier evaluation of the same name. The rest of the card's text is kept."""
        with replacing_files(self.folder) as stage:
            if self._results_now() != self._results:
                raise InputError(f"The model in {self.folder} was replaced while it was evaluated. Evaluate it again.")
            (stage / CARD).write_bytes(_with_results(self._read(), self.name, figures).encode())


def _with_results(old: ModelCard, name: str, figures: dict[str, Any]) -> str:
    data = cast(ModelCardData, old.data)
    others = [result for result in data.eval_results or [] if result.dataset_name != name]
    data.model_name = data.model_name or "Model"
    task = data.pipeline_tag or "text-generation"
    data.eval_results = others + _results(figures, task, dataset_type=name, dataset_name=name)
    title = f"## Results on {_plain(name)}"
    sections = re.split(r"^(?=## )", old.text.rstrip() + "\n\n", flags=re.MULTILINE)
    sections = [section for section in sections if not section.startswith(title + "\n")]
    place = next(
        (index for index, section in enumerate(sections) if section.startswith("## Training\n")), len(sections)
    )
    sections.insert(
        place, "".join(f"{part}\n\n" for part in (title, _job_table(figures), _figure_table(figures)) if part)
    )
    return f"---\n{old.data.to_yaml()}\n---\n{''.join(sections).rstrip()}\n"


def _figure_table(figures: dict[str, Any]) -> str:
    rows = "".join(f"| {label} | {value} |\n" for label, value in figure_rows(figures))
    return f"| Figure | Value |\n| --- | --- |\n{rows}\nProtocol: {figures['protocol']}."


def _results(figures: dict[str, Any], pipeline_tag: str, **data: Any) -> list[EvalResult]:
    return [
        EvalResult(
            pipeline_tag,
            **data,
            metric_type=key,
            metric_name=label,
            metric_value=round(float(figures[key]), 4),
            metric_config=figures["protocol"],
        )
        for key, (label, _, _) in SHOWN.items()
        if figures.get(key) is not None
    ]


def _verdict_sections(figures: dict[str, Any]) -> list[str]:
    return [f"## Verdict: {figures['verdict']}", *filter(None, [_job_table(figures), figures.get("advice")])]


def _job_table(figures: dict[str, Any]) -> str:
    rows = "".join(f"\n| {' | '.join(row)} |" for row in job_rows(figures))
    return rows and f"| Job | Grade | What it does | Score, beside a baseline's |\n| --- | --- | --- | --- |{rows}"


def _run_sections(summary: TrainingSummary) -> list[str]:
    figures, was_trained = summary.held_out or {}, summary.steps is not None
    return [
        "## Results",
        f"On held-out texts{', which also served to choose the checkpoint and its settings' * was_trained}. "
        "± is one standard error.",
        "\n".join(f"- {line}" for line in figures["evidence"]),
        _figure_table(figures),
        "## Training",
        _course(summary) if was_trained else f"Counted on {summary.training_texts:,} texts.",
        _fenced(training_command(summary), "bash"),
    ]


def _course(summary: TrainingSummary) -> str:
    timed = (
        ""
        if summary.counted_in_steps
        else " The run followed the clock, so the command gives a model close to this one, not the same."
    )
    cpu = f" ({summary.cpu_minutes:g} CPU-minutes)" if summary.cpu_minutes is not None else ""
    return (
        f"{summary.steps:,} steps ({summary.epochs:g} epochs of {summary.training_texts:,} texts) in "
        f"{summary.minutes:g} minutes{cpu} on "
        f"{summary.device}. The weights are those of step {summary.kept_step:,}.{timed}"
    )


def training_command(summary: TrainingSummary) -> str:
    """Every setting of the run, with its length in steps."""
    options = (
        {name: getattr(summary, name) for name in ("task", "steps", "seed", "encoder", "decoder", "init", "main_job")}
        | summary.columns
        | summary.settings
    )
    if summary.init:
        options = {name: value for name, value in options.items() if name not in (summary.fixed_by_init or ())}
    options.pop("max_epochs", None)
    if summary.command:  # which names the task itself
        del options["task"]
    words = [f"{flag(name)}={shlex.quote(str(value))}" for name, value in options.items() if value is not None]
    words += ["--no-header"] * summary.no_header + ["--redact"] * summary.redact
    words += ["--split-sentences"] * bool(summary.split_sentences)
    return " \\\n  ".join(
        [
            f"textvae {summary.command or 'train'} DATA --out DIR",
            *(" ".join(words[start : start + 4]) for start in range(0, len(words), 4)),
        ]
    )


def _plain(text: str) -> str:
    """One paragraph in which nothing is markup."""
    return re.sub(r"([\\`*_\[\]<>#|!&~$@]|^[-+=]|:(?=//)|(?<=^\d)[.)])", r"\\\1", " ".join(text.split()))


def _ticks(text: str, least: int) -> str:
    """More backticks than any run inside the text, so that it cannot close its own quotation."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    return f"{_ticks(text, 1)}{text}{_ticks(text, 1)}"


def _fenced(text: str, language: str) -> str:
    return f"{_ticks(text, 3)}{language}\n{text}\n{_ticks(text, 3)}"
