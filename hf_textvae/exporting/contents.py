"""What an exported folder holds for each kind of model."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

from hf_textvae_runtime.exported.manifest import Manifest
from hf_textvae_runtime.exported.pixels import PixelFormat
from hf_textvae_runtime.search import SearchOptions

from ..data.dataset import TokenRows
from ..inference.consensus import consensus_of
from ..modeling.captioner import CaptionerModel
from ..modeling.errors import InputError
from ..modeling.processing import Processor, source_tokenizer_of, tokenizer_of
from ..modeling.provenance import weights_digest
from ..modeling.search_options import changed_options, supported_options
from ..modeling.summary import TrainingSummary
from ..modeling.text_model import TextModel
from ..modeling.vae import TextVAEModel
from .graphs import Graph, latent_graphs, source_graph, step_graph


@dataclass
class Contents:
    manifest: Manifest
    graphs: dict[str, Graph]
    tokenizers: dict[str, Tokenizer] = field(default_factory=dict)
    arrays: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)

    def add_tokenizer(self, name: str, backend: Tokenizer, pad_id: int, max_length: int | None = None) -> None:
        self.tokenizers[name] = backend
        settings = {"pad_id": pad_id, "split_special_tokens": backend.encode_special_tokens, "max_length": max_length}
        self.manifest.tokenizers[name] = settings

    def add_stock_tokenizer(self, name: str, tokenizer: PreTrainedTokenizerFast, max_length: int) -> None:
        pad_id = TokenRows.encode([], tokenizer).pad_id  # which also clears the settings of its last call
        self.add_tokenizer(name, tokenizer.backend_tokenizer, pad_id, max_length)


def contents_of(model: TextModel, processor: Processor) -> Contents:
    summary = TrainingSummary.of(model.config)
    manifest = Manifest(
        task=model.task,
        description=model.description,
        precision="float32",
        weights=weights_digest(model.parameters()),
        tokenizers={},
        start_id=tokenizer_of(processor).bos_token_id,
        search=_saved_search(model),
        columns=summary.columns,
        jobs=(summary.held_out or {}).get("jobs", {}),
    )
    contents = Contents(manifest, {"decode_step": step_graph(model)})
    contents.add_stock_tokenizer("tokenizer", tokenizer_of(processor), model.max_length)
    if isinstance(model, TextVAEModel):
        _add_vae(contents, model, processor)
    elif isinstance(model, CaptionerModel):
        _add_captioner(contents, model, processor)
    return contents


def _saved_search(model: TextModel) -> dict[str, Any]:
    saved = changed_options(model.generation_config)
    options = supported_options(saved, model.get_decoder().config.vocab_size)
    if options is None or options.masks or options.num_return_sequences > 1:
        raise InputError(
            "This model's generation config needs Transformers' own loop, which an exported model does not have. "
            f"Give it `max_new_tokens` and only the usual options of search and sampling; it sets {', '.join(saved)}."
        )
    return {item.name: getattr(options, item.name) for item in fields(SearchOptions) if item.name != "on_finished"}


def _add_vae(contents: Contents, model: TextVAEModel, processor: Processor) -> None:
    config, manifest = model.config, contents.manifest
    manifest.latent_size, manifest.meaning_size = config.latent_size, config.meaning_size
    manifest.prior_spread = config.prior_spread
    contents.graphs |= latent_graphs(model)
    contents.arrays["prior"] = model.prior.mixture()._asdict()
    if config.encoder_has_tokenizer:
        contents.add_stock_tokenizer("encoder_tokenizer", source_tokenizer_of(processor), model.max_source_length)
    if config.meaning_size:
        pad_id = model.sentence_encoder.config.pad_token_id or 0
        contents.add_tokenizer("sentence_tokenizer", model.sentence_tokenizer.backend, pad_id)


def _add_captioner(contents: Contents, model: CaptionerModel, processor: Processor) -> None:
    config, manifest = model.config, contents.manifest
    manifest.start_id = model.generation_config.decoder_start_token_id
    manifest.by_sentence, manifest.sentence_openers = config.by_sentence, config.sentence_openers
    if config.reads_images:
        pixels = _pixel_format(processor.image_processor)
        manifest.pixels = asdict(pixels)
        contents.graphs["encoder"] = source_graph(model, (pixels.height, pixels.width))
    else:
        contents.add_stock_tokenizer("encoder_tokenizer", source_tokenizer_of(processor), model.max_source_length)
        contents.graphs["encoder"] = source_graph(model, None)
    if consensus := consensus_of(model):
        contents.arrays["consensus"] = consensus.arrays()


def _pixel_format(processor: Any) -> PixelFormat:
    """That of the processors which training makes. The checks catch one that does anything more."""
    return PixelFormat(
        height=processor.size["height"],
        width=processor.size["width"],
        resample=int(processor.resample),
        rescale_factor=processor.rescale_factor,
        mean=list(processor.image_mean),
        deviation=list(processor.image_std),
    )
