import pytest

from hf_textvae.inference.devices import choose_device
from tests.devices.pretend import pretend_device


@pytest.fixture
def device(request):
    """The name of a second device: the one given to `--device`, or else a pretend one."""
    if real := request.config.getoption("device"):
        yield str(choose_device(real))
        return
    with pretend_device() as pretended:
        yield "mps"
    assert pretended.operations, "nothing ran on the device"
