"""Opening a saved model for one of our own tools."""

import json
import os
import re
from dataclasses import fields
from pathlib import Path
from typing import Any

from huggingface_hub.dataclasses import type_validator
from transformers import MODEL_MAPPING, AutoConfig, AutoModel, AutoProcessor, AutoTokenizer, GenerationConfig

from hf_textvae_runtime.exported.manifest import is_exported

from ..modeling.auto import AUTO_CLASSES
from ..modeling.autoencoder import AutoencoderConfig
from ..modeling.base import NativeModel
from ..modeling.card_files import checkpoint_file
from ..modeling.errors import InputError
from ..modeling.folders import finish_interrupted_write
from ..modeling.hub import ENCODER_TOKENIZER_FILES, TOKENIZER_FILES
from ..modeling.pretrained import only_errors_logged
from ..modeling.processing import Processor, tokenizer_of
from ..modeling.provenance import check_tokenizers
from ..modeling.summary import TrainingSummary
from ..modeling.text_model import TextModel
from ..modeling.tokenization import drop_broken_characters
from .devices import choose_device

WORD_VECTORS = "word_vectors.safetensors"


def load_model[Model: NativeModel](
    name: str | os.PathLike[str], kind: type[Model], device: Any = None, **hub: Any
) -> tuple[Model, Processor]:
    """A model of that `kind` in eval mode, and its tokenizer or processor if any."""
    name = os.path.expanduser(name)
    finish_interrupted_write(Path(name))
    if Path(name, WORD_VECTORS).is_file():
        raise InputError(f"{name} holds word vectors. They serve `neighbours`, `word-analogy` and `embed`.")
    if is_exported(name):
        raise InputError(
            f"{name} is an exported model. Open it with hf_textvae_runtime.load, or name the one that it was made from."
        )
    if Path(name).exists() and not (Path(name) / "config.json").is_file():
        if (Path(name) / "run" / "pending").is_dir():
            raise InputError(f"{name} holds no model. Its run has not finished; continue it with `resume=True`.")
        raise InputError(f"{name} holds no model. Name the folder that training wrote.")
    if not Path(name).exists() and (
        not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) or Path(name.split("/")[0]).exists()
    ):
        raise InputError(
            f"There is no model folder {name!r}. Check the path; a model on the Hub is named as owner/name."
        )
    device = choose_device(device)
    try:
        with only_errors_logged():
            model, processor = _load(name, kind, hub | {"trust_remote_code": False})
    except InputError, MemoryError:
        raise
    except Exception as error:  # a damaged file can fail in any way, and `tokenizers` raises the base class itself
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        advice = f" {_damaged_file(Path(name))} may be damaged: copy or download it again." * Path(name).is_dir()
        raise InputError(f"The model {name} could not be loaded: {cause.rstrip('.')}.{advice}") from error
    return model.to(device), processor


def _load[Model: NativeModel](name: str, kind: type[Model], hub: dict[str, Any]) -> tuple[Model, Processor]:
    config = AutoConfig.from_pretrained(name, **hub)
    found = MODEL_MAPPING[type(config)] if config.model_type in AUTO_CLASSES else object
    description = getattr(found, "description", None)
    if not (description and issubclass(found, kind)):
        wanted = getattr(kind, "description", "a model made by `textvae train`")
        raise InputError(f"{name} is {description or f'a {config.model_type} model'}, and this needs {wanted}.")
    if not (issubclass(found, TextModel) or Path(name).is_dir()):
        raise InputError(f"{name} is {description}. Download it, and name its folder.")
    for item in fields(summary := TrainingSummary.of(config)):  # or a damaged entry would fail far from here
        allowed = float | int | None if item.type == float | None else item.type
        type_validator(f"training_summary.{item.name} of config.json", getattr(summary, item.name), allowed)
    model = AutoModel.from_pretrained(name, config=config, **hub)
    if not all(weight.sum().isfinite() for weight in model.parameters()):
        raise InputError(f"The weights of {name} hold NaN or infinity. Copy the model again, or train it again.")
    if not isinstance(model, TextModel):
        return model, None
    # Transformers would go on with its own defaults, or with the decoder's tokenizer.
    GenerationConfig.from_pretrained(name, **{key: value for key, value in hub.items() if key != "trust_remote_code"})
    if model.generation_config.eos_token_id is None:
        raise InputError(f"The generation_config.json of {name} names no end token. Copy the model again.")
    has_two = config.encoder_has_tokenizer
    if has_two and not all(checkpoint_file(model, file) for file in ENCODER_TOKENIZER_FILES):
        raise InputError(f"{name} lacks its encoder_tokenizer folder. Copy or download the model again.")
    if Path(name).is_dir() and not all(checkpoint_file(model, file) for file in TOKENIZER_FILES[:2]):
        raise InputError(f"{name} lacks {' or '.join(TOKENIZER_FILES[:2])}. Save its tokenizer there too.")
    processor = (AutoProcessor if config.is_encoder_decoder or has_two else AutoTokenizer).from_pretrained(name, **hub)
    if None in (tokenizer_of(processor).bos_token_id, tokenizer_of(processor).eos_token_id):
        raise InputError(f"The tokenizer_config.json of {name} names no start and end token. Copy the model again.")
    check_tokenizers(model.config, processor, name)
    drop_broken_characters(tokenizer_of(processor).backend_tokenizer)  # an early model's tokenizer does not
    return model, processor


def _damaged_file(folder: Path) -> str:
    """The likeliest, since the libraries seldom say which file they were reading."""
    for path in sorted([*folder.glob("*.json"), *folder.glob("encoder_tokenizer/*.json")]):
        try:
            if not isinstance(json.loads(path.read_bytes()), dict):
                return path.name
        except OSError, ValueError:
            return path.name
    return "One of its files"


def holds_autoencoder(name: str) -> bool:
    """Of a local folder, without loading it. What cannot be read is left for `load_model` to explain."""
    try:
        config = json.loads(Path(name, "config.json").expanduser().read_bytes())
        return config["model_type"] == AutoencoderConfig.model_type
    except OSError, ValueError, LookupError, TypeError:
        return False
