"""`decode_step` against the ordinary pass, whose rotary embedding is complex."""

from copy import deepcopy

import pytest
import torch

from hf_textvae import CaptionerModel
from hf_textvae.modeling.decode_step import Past, decode_step
from hf_textvae.modeling.steppers import AttentionStepper
from tests.helpers import BOS, random_lm, random_vae, randomised, stack

TOKENS = torch.tensor([[BOS, 3, 7, 4, 9, 5, 11, 6], [BOS, 8, 8, 10, 3, 4, 5, 7]])


def conditioned(kind):
    if kind == "vae":
        model = random_vae()
        return model, model.condition(latents=torch.randn(2, 4))
    if kind == "captioner":
        model = randomised(CaptionerModel.from_encoder_decoder_pretrained(stack(), stack()))
        return model, model.condition(input_ids=TOKENS.flip(0))
    model = random_lm()
    return model, model.condition()


@pytest.mark.parametrize("kind", ["lm", "vae", "captioner"])
@torch.no_grad()
def test_steps_equal_one_pass_and_change_no_argument(kind):
    model, conditioning = conditioned(kind)
    expected = model.logits(model.hidden_states(TOKENS, conditioning=conditioning))
    start = AttentionStepper(model, TOKENS[:, :1], None, conditioning)
    past = start.past
    for position in range(1, TOKENS.shape[1]):
        before = deepcopy((past, vars(start.conditioning)))
        logits, present = decode_step(start.weights, TOKENS[:, position], past, start.conditioning)
        torch.testing.assert_close((past, vars(start.conditioning)), before, atol=0, rtol=0)
        torch.testing.assert_close(logits, expected[:, position], atol=1e-5, rtol=0)
        past = present


@torch.no_grad()
def test_the_step_can_be_exported_for_any_length_without_complex_numbers():
    model, conditioning = conditioned("vae")
    short, long = (AttentionStepper(model, TOKENS[:, :length], None, conditioning) for length in (3, 7))

    class Step(torch.nn.Module):
        def forward(self, tokens, past):
            return decode_step(short.weights, tokens, Past(past), conditioning)[0]

    slots = torch.export.Dim.DYNAMIC
    program = torch.export.export(
        Step(), (TOKENS[:, 3], short.past.self_attention), dynamic_shapes=(None, ({0: slots}, {0: slots}))
    )
    values = [node.meta.get("val") for node in program.graph.nodes]
    assert not any(value.is_complex() for value in values if isinstance(value, torch.Tensor))
    arguments = (TOKENS[:, 7], long.past.self_attention)
    torch.testing.assert_close(program.module()(*arguments), Step()(*arguments))
