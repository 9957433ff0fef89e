"""The examples that a report shows."""

import base64
import io
import time
from itertools import islice
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedTokenizerFast

from hf_textvae_runtime.pictures import open_picture

from ..evaluation.output import EvalOutput
from ..inference.decoding import decode_latents, generation_kwargs
from ..inference.editing.differences import wording_kept
from ..inference.editing.kit import EditingKit
from ..inference.editing.search import Edit, edit_until
from ..inference.latent.geometry import latent_grid
from ..inference.latent.interpolating import interpolate
from ..modeling.layers import Trace
from ..modeling.pretrained import frame_of
from ..modeling.processing import Processor, source_tokenizer_of
from ..modeling.source_conditioned import SourceConditionedModel
from ..modeling.vae import TextVAEModel

SHOWN = 8
MAX_ATTRIBUTES = 4
WITH_ATTENTION = 3
THUMBNAIL_SIDE = 224
MAX_ATTENTION_TOKENS = 40
GRID_SIDE = 6


def latent_examples(
    model: TextVAEModel, tokenizer: PreTrainedTokenizerFast, output: EvalOutput, deadline: float
) -> dict[str, Any]:
    assert output.means is not None
    random, pairs, means = np.random.default_rng(0), output.reconstructions, torch.from_numpy(output.means)
    ends = random.integers(len(means), size=(2, 2)).tolist() if time.monotonic() < deadline else []
    paths = [
        interpolate(model, tokenizer, [output.texts[row] for row in rows], means[rows], 7, True, 1) for rows in ends
    ]
    grid = decode_latents(model, tokenizer, latent_grid(GRID_SIDE), generation_kwargs()) if means.shape[1] == 2 else []
    return {
        "random_pairs": [pairs[row] for row in random.permutation(len(pairs))[:SHOWN]],
        "worst_pairs": sorted((pair for pair in pairs if pair[0] != pair[1]), key=lambda pair: wording_kept(*pair))[
            :SHOWN
        ],
        "paths": [
            {"start": output.texts[start], "end": output.texts[end], "steps": steps}
            for (start, end), steps in zip(ends, paths, strict=True)
        ],
        "edits": _edits(model, tokenizer, output, deadline),
        "grid": [grid[start : start + GRID_SIDE] for start in range(0, len(grid), GRID_SIDE)],
    }


def _edits(
    model: TextVAEModel, processor: Processor, output: EvalOutput, deadline: float
) -> list[tuple[str, str, Edit]]:
    """With the attribute's name and the value asked for, which is one that the probe does not read in the text."""
    assert output.means is not None
    random, shown = np.random.default_rng(0), list[tuple[str, str, Edit]]()
    kits = list(islice(EditingKit.all_of(model), MAX_ATTRIBUTES)) if time.monotonic() < deadline else []
    for kit in kits:
        name, rows = kit.attribute.name, random.permutation(len(output.texts))[: SHOWN // len(kits)]
        values, own = kit.attribute.values, kit.attribute.probabilities(torch.from_numpy(output.means[rows])).argmax(1)
        wanted = (own + random.integers(1, len(values), len(rows))) % len(values)
        edits = edit_until(deadline, model, processor, kit, [output.texts[row] for row in rows], wanted)
        shown += [(name, values[value], result) for value, result in zip(wanted, edits, strict=False)]
    return shown


def caption_examples(model: SourceConditionedModel, processor: Processor, output: EvalOutput) -> dict[str, Any]:
    rows = np.random.default_rng(0).permutation(len(output.captions))[:SHOWN]
    shown = [dict(output.captions[row]) for row in rows]
    for number, item in enumerate(shown):
        if model.config.reads_images:
            item["picture"] = _thumbnail(item["source"])
        if number < WITH_ATTENTION:
            item["attention"] = _attention(model, processor, item["source"], item["beams"][0].text)
    return {"captions": shown, "grid_size": getattr(model.config, "grid_size", None)}


def _thumbnail(path: str) -> str:
    picture, buffer = open_picture(path, THUMBNAIL_SIDE), io.BytesIO()
    picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    picture.save(buffer, "JPEG", quality=80)
    return base64.b64encode(buffer.getvalue()).decode()


def _token_labels(tokenizer: PreTrainedTokenizerFast, text: str) -> list[str]:
    """The text's own characters. A token that holds part of one shows all of it."""
    backend = tokenizer.backend_tokenizer
    backend.no_padding()
    encoding = backend.encode(text)
    return [text[start:end] or token for token, (start, end) in zip(encoding.tokens, encoding.offsets, strict=True)]


@torch.no_grad()
def _attention(model: SourceConditionedModel, processor: Processor, source: str, text: str) -> dict[str, Any] | None:
    """Each written token's weight on each cell or source token: a mean over blocks and heads, scaled to its peak."""
    inputs = processor([source], text_target=[text]).to(model.device)
    trace, labels = Trace(cross_attentions=[]), inputs.pop("labels")
    model.hidden_states(
        model.prepare_decoder_input_ids_from_labels(labels), conditioning=model.condition(**inputs), trace=trace
    )
    if not trace.cross_attentions:  # the source was pooled, or put before the text
        return None
    weights = torch.stack(trace.cross_attentions).mean((0, 1, 2))
    weights, columns = weights[:-1][:MAX_ATTENTION_TOKENS], []  # without the end token
    if model.config.reads_images:
        weights = weights[:, 1:]  # without the summary
    else:
        before, after = map(len, frame_of(source_tokenizer_of(processor)))
        own = slice(before, min(before + MAX_ATTENTION_TOKENS, weights.shape[1] - after))
        weights, columns = weights[:, own], _token_labels(source_tokenizer_of(processor), source)[own]
    words = _token_labels(processor.tokenizer, text)[1 : len(weights) + 1]
    scaled = (weights / weights.amax(1, keepdim=True).clamp(min=1e-9)).tolist()
    return {"columns": columns, "rows": list(zip(words, scaled, strict=True))}
