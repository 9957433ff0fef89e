"""A whole model in a folder: weights, code, tokenizer and card, and the hashes that keep an evaluation honest."""

import os
from pathlib import Path

from ..inference.training_texts import TrainingHashes, hide_from_git
from ..modeling.card_files import CARD, replacing_model
from ..modeling.folders import CONFIG, files_in, write_lock
from ..modeling.hub import TOKENIZER_FILES
from ..modeling.processing import Processor
from ..modeling.provenance import Provenance, check_tokenizers, vocabularies_of
from ..modeling.text_model import TextModel
from .model_card import card_bytes


def write_model(model: TextModel, processor: Processor, trained_on: TrainingHashes, stage: Path) -> None:
    """Into an empty folder."""
    check_tokenizers(model.config, processor, "this model")
    card = card_bytes(model)
    with Provenance.editing(model.config) as provenance:
        provenance.vocabularies = vocabularies_of(processor)
    if len(trained_on):
        trained_on.save(model, stage)
    model.save_pretrained(stage)
    processor.save_pretrained(stage)
    (stage / CARD).write_bytes(card)


def save_with_card(model: TextModel, processor: Processor, place: str | os.PathLike[str]) -> None:
    """In place of any model that is there. A README that is no model's card is kept."""
    folder = Path(place).expanduser()
    with write_lock(folder):
        held_a_model, trained_on = (folder / CONFIG).exists(), TrainingHashes.of(model)
        if len(trained_on):
            hide_from_git(folder)
        with replacing_model(folder, model) as stage:
            write_model(model, processor, trained_on, stage)
            if (folder / CARD).exists() and not held_a_model:
                (stage / CARD).unlink()
            written = files_in(stage)
        for name in set(TOKENIZER_FILES) - set(written) if held_a_model else ():
            (folder / name).unlink(missing_ok=True)  # or the earlier model's would be loaded with this one
