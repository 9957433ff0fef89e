"""Keeping a captioner's `Consensus` with its model."""

import torch

from hf_textvae_runtime.consensus import Consensus

from ..modeling.attachments import attachment_name
from ..modeling.errors import InputError
from ..modeling.source_conditioned import SourceConditionedModel


def store_consensus(model: SourceConditionedModel, consensus: Consensus) -> None:
    tensors = {name: torch.from_numpy(array).contiguous() for name, array in consensus.arrays().items()}
    model.config.consensus = attachment_name("consensus", tensors)
    model.attach(model.config.consensus, tensors)


def consensus_of(model: SourceConditionedModel) -> Consensus | None:
    if model.config.consensus:
        model.drop_stale_results()
    if not (file := model.config.consensus):
        return None
    try:
        return Consensus.from_arrays({name: tensor.numpy() for name, tensor in model.attached[file].items()})
    except (KeyError, TypeError) as error:
        raise InputError(f"This model's {file} is missing or damaged. Copy the model again.") from error
