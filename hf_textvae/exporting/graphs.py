"""The functions of a model that become graphs. They call its own layers, and the one `decode_step`."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from hf_textvae_runtime.exported.captioner import POOLED
from hf_textvae_runtime.exported.scorer import CODE, PAST

from ..modeling.captioner import CaptionerModel
from ..modeling.conditioning import Conditioning
from ..modeling.decode_step import Past, StepWeights, decode_step, padding_bias
from ..modeling.sentence_encoder import summed_states
from ..modeling.text_model import TextModel
from ..modeling.vae import TextVAEModel

Tensors = dict[str, Tensor]

# Of the examples that are traced. The exporter would take a size of 1, or two that are equal, for a rule.
INPUTS, ROWS, PAST_ROWS, SLOTS, LENGTH = 2, 6, 4, 5, 7


@dataclass
class Graph:
    function: Callable[[Tensors], Tensors]
    examples: dict[str, tuple[Tensor, tuple[int, ...]]]  # for each input, with the axes that may have any size
    may_be_quantised: bool = True


def step_graph(model: TextModel) -> Graph:
    decoder = model.get_decoder()
    weights, blocks = StepWeights(decoder), range(decoder.config.num_hidden_layers)
    heads = decoder.config.num_attention_heads
    size = decoder.config.hidden_size // heads
    examples: dict[str, tuple[Tensor, tuple[int, ...]]] = {
        "tokens": (torch.zeros(ROWS, dtype=torch.long), (0,)),
        "parents": (torch.arange(ROWS) % PAST_ROWS, (0,)),
        **{f"{PAST}{block}": (torch.zeros(SLOTS, PAST_ROWS, 2, heads, size), (0, 1)) for block in blocks},
    }
    if model.has_encoder_states:
        for name in (f"cross_{part}_{block}" for block in blocks for part in ("keys", "values")):
            examples[name] = (torch.zeros(INPUTS, heads, LENGTH, size), (0, 2))
        examples["cross_bias"] = (torch.zeros(INPUTS, 1, 1, LENGTH), (0, 3))
    elif model.task != "lm":
        examples[CODE] = (torch.zeros(ROWS, model.config.code_size), (0,))

    def step(inputs: Tensors) -> Tensors:
        past = Past(tuple(inputs[f"{PAST}{block}"].index_select(1, inputs["parents"]) for block in blocks))
        if model.has_encoder_states:
            cross = tuple((inputs[f"cross_keys_{block}"], inputs[f"cross_values_{block}"]) for block in blocks)
            past = past._replace(cross_attention=cross, cross_bias=inputs["cross_bias"])
        logits, past = decode_step(weights, inputs["tokens"], past, Conditioning(inputs.get(CODE)))
        present = {f"present_{block}": part for block, part in enumerate(past.self_attention)}
        return {"log_probs": logits.log_softmax(1)} | present

    return Graph(step, examples)


def _tokens(model: TextModel) -> tuple[Tensor, tuple[int, ...]]:
    return torch.zeros(INPUTS, min(LENGTH, model.max_source_length), dtype=torch.long), (0, 1)


def source_graph(model: CaptionerModel, pixels: tuple[int, int] | None) -> Graph:
    """From tokens, or one picture of that height and width, to all that `decode_step` reads of them."""

    def encode(inputs: Tensors) -> Tensors:
        source = model.encode(inputs.get("input_ids"), pixel_values=inputs.get("pixel_values"))
        states = source.last_hidden_state
        assert source.pooled is not None
        if not model.has_encoder_states:
            return {POOLED: source.pooled, CODE: states[:, 0]}
        mask = torch.ones_like(states[:, :, 0], dtype=torch.bool) if source.mask is None else source.mask
        outputs = {POOLED: source.pooled, "cross_bias": padding_bias(mask)}
        for index, block in enumerate(model.decoder.blocks):
            outputs[f"cross_keys_{index}"], outputs[f"cross_values_{index}"] = block.cross_attention.project(states)
        return outputs

    if pixels is None:
        return Graph(encode, {"input_ids": _tokens(model)})
    return Graph(encode, {"pixel_values": (torch.zeros(1, 3, *pixels), ())})


def latent_graphs(model: TextVAEModel) -> dict[str, Graph]:
    def wording(inputs: Tensors) -> Tensors:
        return {"wording": model.bottleneck.posterior(model.text_features(inputs["input_ids"])).mean}

    def code(inputs: Tensors) -> Tensors:
        return {CODE: model.bottleneck.code(inputs["latents"])}

    latents = torch.zeros(INPUTS, model.config.latent_size)
    graphs = {
        "encoder": Graph(wording, {"input_ids": _tokens(model)}),
        "code": Graph(code, {"latents": (latents, (0,))}, may_be_quantised=False),
    }
    return graphs | _meaning_graphs(model) if model.config.meaning_size else graphs


def _meaning_graphs(model: TextVAEModel) -> dict[str, Graph]:
    """Two, since the windows of a long text are added up between them."""

    def read(inputs: Tensors) -> Tensors:
        return {"sums": summed_states(model.sentence_encoder, inputs["input_ids"], inputs["attention_mask"])}

    def project(inputs: Tensors) -> Tensors:
        meaning = model.meaning_space(F.normalize(inputs["sums"], dim=1))
        return {"meaning": meaning, "unit": model.bottleneck.unit(meaning)}

    tokens, axes = _tokens(model)
    sums = torch.zeros(INPUTS, model.sentence_encoder.config.hidden_size)
    return {
        "sentence_encoder": Graph(read, {"input_ids": (tokens, axes), "attention_mask": (tokens == 0, axes)}),
        "meaning": Graph(project, {"sums": (sums, (0,))}, may_be_quantised=False),
    }
