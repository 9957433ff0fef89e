"""Opening a saved model for one of our own tools."""

import json
import os
import re
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModel, AutoProcessor, AutoTokenizer

from ..modeling.errors import InputError
from ..modeling.hub import ENCODER_TOKENIZER_FILES, checkpoint_file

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
    hub["trust_remote_code"] = False
    try:
        config = AutoConfig.from_pretrained(name, **hub)
        found = TASKS.get(config.model_type)
        if found is None or task not in (None, found):
            kind = TASK_NAMES.get(found or "", f"a {config.model_type} model")
            raise InputError(
                f"{name} is {kind}, and this needs {TASK_NAMES.get(task or '', 'a model made by `textvae train`')}."
            )
        if found == "arrays" and not Path(name).is_dir():
            raise InputError(f"{name} is an autoencoder for arrays. Download it, and name its folder.")
        model, loading = AutoModel.from_pretrained(name, config=config, output_loading_info=True, **hub)
        if loading["missing_keys"]:  # Transformers would go on with random ones
            raise InputError(f"The weights of {name} do not match its config. Copy or download the model again.")
        has_two = getattr(config, "encoder_has_tokenizer", False)
        if has_two and not all(checkpoint_file(model, file) for file in ENCODER_TOKENIZER_FILES):
            # Transformers would go on with the decoder's.
            raise InputError(f"{name} lacks its encoder_tokenizer folder. Copy or download the model again.")
        processor = (
            None
            if found == "arrays"
            else (AutoProcessor if found == "caption" or has_two else AutoTokenizer).from_pretrained(name, **hub)
        )
    except InputError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"The model {name} could not be loaded: {str(error).splitlines()[0]}") from error
    return model.to(device or ("cuda" if torch.cuda.is_available() else "cpu")), processor


def holds_autoencoder(name: str) -> bool:
    """Of a local folder, without loading it. What cannot be read is left for `load_model` to explain."""
    try:
        return TASKS.get(json.loads(Path(name, "config.json").expanduser().read_bytes())["model_type"]) == "arrays"
    except (OSError, ValueError, LookupError, TypeError):
        return False
