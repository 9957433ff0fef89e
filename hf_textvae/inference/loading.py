"""Opening a saved model for one of our own tools."""

import json
import os
import re
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoModel, AutoProcessor, AutoTokenizer, GenerationConfig

from ..modeling.card_files import checkpoint_file
from ..modeling.errors import InputError
from ..modeling.folders import finish_interrupted_write
from ..modeling.hub import ENCODER_TOKENIZER_FILES, TOKENIZER_FILES
from ..modeling.pretrained import only_errors_logged
from ..modeling.processing import tokenizer_of
from ..modeling.provenance import check_tokenizers
from .devices import choose_device

TASKS = {
    "textvae": "vae",
    "textvae_captioner": "caption",
    "textvae_decoder": "lm",
    "textvae_pretrained_lm": "lm",
    "textvae_ngram": "lm",
    "textvae_autoencoder": "arrays",
}
TASK_NAMES = {
    "vae": "a text VAE",
    "caption": "a captioner",
    "lm": "a plain language model",
    "arrays": "an autoencoder for arrays",
}
WORD_VECTORS = "word_vectors.safetensors"


def task_of(model: Any) -> str:
    return TASKS[model.config.model_type]


def load_model(
    name: str | os.PathLike[str], task: str | None = None, device: Any = None, **hub: Any
) -> tuple[Any, Any]:
    """The model in eval mode, and its tokenizer or processor. `hub` takes `revision`, `token` and the like."""
    name = os.path.expanduser(name)
    finish_interrupted_write(Path(name))
    if Path(name, WORD_VECTORS).is_file():
        raise InputError(f"{name} holds word vectors. They serve `neighbours`, `word-analogy` and `embed`.")
    if Path(name).exists() and not (Path(name) / "config.json").is_file():
        unfinished = (Path(name) / "run" / "pending").is_dir()
        advice = (
            "Its run has not finished; continue it with --resume."
            if unfinished
            else "Name the folder that training wrote."
        )
        raise InputError(f"{name} holds no model. {advice}")
    if not Path(name).exists() and (
        not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) or Path(name.split("/")[0]).exists()
    ):
        raise InputError(
            f"There is no model folder {name!r}. Check the path; a model on the Hub is named as owner/name."
        )
    device = choose_device(device)
    try:
        with only_errors_logged():
            model, processor = _load(name, task, hub | {"trust_remote_code": False})
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged file can fail in any way, and `tokenizers` raises the base class itself
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        advice = f" {_damaged_file(Path(name))} may be damaged: copy or download it again." * Path(name).is_dir()
        raise InputError(f"The model {name} could not be loaded: {cause.rstrip('.')}.{advice}") from error
    return model.to(device), processor


def _load(name: str, task: str | None, hub: dict[str, Any]) -> tuple[Any, Any]:
    config = AutoConfig.from_pretrained(name, **hub)
    found = TASKS.get(config.model_type)
    if found is None or task not in (None, found):
        kind = TASK_NAMES.get(found or "", f"a {config.model_type} model")
        raise InputError(
            f"{name} is {kind}, and this needs {TASK_NAMES.get(task or '', 'a model made by `textvae train`')}."
        )
    if found == "arrays" and not Path(name).is_dir():
        raise InputError(f"{name} is an autoencoder for arrays. Download it, and name its folder.")
    model = AutoModel.from_pretrained(name, config=config, **hub)
    if not all(weight.sum().isfinite() for weight in model.parameters()):
        raise InputError(f"The weights of {name} hold NaN or infinity. Copy the model again, or train it again.")
    if found == "arrays":
        return model, None
    # Transformers would go on with its own defaults, or with the decoder's tokenizer.
    GenerationConfig.from_pretrained(name, **{key: value for key, value in hub.items() if key != "trust_remote_code"})
    if model.generation_config.eos_token_id is None:
        raise InputError(f"The generation_config.json of {name} names no end token. Copy the model again.")
    has_two = getattr(config, "encoder_has_tokenizer", False)
    if has_two and not all(checkpoint_file(model, file) for file in ENCODER_TOKENIZER_FILES):
        raise InputError(f"{name} lacks its encoder_tokenizer folder. Copy or download the model again.")
    if Path(name).is_dir() and not all(checkpoint_file(model, file) for file in TOKENIZER_FILES[:2]):
        raise InputError(f"{name} lacks {' or '.join(TOKENIZER_FILES[:2])}. Save its tokenizer there too.")
    processor = (AutoProcessor if found == "caption" or has_two else AutoTokenizer).from_pretrained(name, **hub)
    if None in (tokenizer_of(processor).bos_token_id, tokenizer_of(processor).eos_token_id):
        raise InputError(f"The tokenizer_config.json of {name} names no start and end token. Copy the model again.")
    check_tokenizers(model.config, processor, name)
    return model, processor


def _damaged_file(folder: Path) -> str:
    """The likeliest, since the libraries seldom say which file they were reading."""
    for path in sorted([*folder.glob("*.json"), *folder.glob("encoder_tokenizer/*.json")]):
        try:
            if not isinstance(json.loads(path.read_bytes()), dict):
                return path.name
        except (OSError, ValueError):
            return path.name
    return "One of its files"


def holds_autoencoder(name: str) -> bool:
    """Of a local folder, without loading it. What cannot be read is left for `load_model` to explain."""
    try:
        return TASKS.get(json.loads(Path(name, "config.json").expanduser().read_bytes())["model_type"]) == "arrays"
    except (OSError, ValueError, LookupError, TypeError):
        return False
