"""`torch.export` on the models, against their eager passes on inputs of another shape."""

import pytest
import torch

from tests.cases import Case
from tests.helpers import BOS


def arguments(case, rows):
    inputs = case.inputs(rows, side="right")
    if case.is_captioner:
        inputs["decoder_input_ids"] = torch.tensor([[BOS, 3, 5, 7, 4, 6][: len(rows) + 2]] * len(rows))
    return inputs


@pytest.mark.parametrize(
    "kind", ["vae", "text-attention", "image-vector", "vae:bert:gpt2", "text-attention:roberta:llama"]
)
@torch.no_grad()
def test_an_exported_program_serves_any_batch_and_padding(kind):
    case = Case(kind)
    traced, other = arguments(case, [0, 0]), arguments(case, [3, 1, 2])  # only the second has padding
    free = {name: dict.fromkeys((0, 1), torch.export.Dim.AUTO) for name in traced}
    program = torch.export.export(case.model, (), traced, dynamic_shapes=free)
    torch.testing.assert_close(program.module()(**other).logits, case.model(**other).logits, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["vae/lstm", "lm/convolution", "ngram"])
@torch.no_grad()
def test_a_classic_model_is_exported_for_one_shape(kind):
    case = Case(kind)
    traced, other = arguments(case, [0, 0]), arguments(case, [1, 0])
    program = torch.export.export(case.model, (), traced)
    torch.testing.assert_close(program.module()(**other).logits, case.model(**other).logits, atol=1e-4, rtol=0)
