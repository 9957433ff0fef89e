"""The runtime's random numbers against torch's."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from hf_textvae.modeling.torch_search import TorchSource
from hf_textvae_runtime.exported.generator import Generator

WEIGHTS = np.array([0.1, 0.0, 0.5, 0.15, 0.25], np.float32)
CALLS = st.tuples(st.sampled_from(["uniform", "normal", "choice"]), st.integers(1, 50))


@given(st.integers(0, 2**32 - 1), st.lists(CALLS, min_size=1, max_size=6))
def test_a_seed_gives_the_numbers_that_torch_gives(seed, calls):
    sources = Generator(seed), TorchSource(torch.Generator().manual_seed(seed))
    for name, count in calls:
        arguments = (WEIGHTS, count) if name == "choice" else (count,)
        np.testing.assert_allclose(*(getattr(source, name)(*arguments) for source in sources), atol=1e-4)
