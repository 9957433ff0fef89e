"""Where a model runs, and the random state there."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from ..modeling.errors import InputError

CPU = torch.device("cpu")


def choose_device(name: Any = None) -> torch.device:
    """CUDA if there is any, and otherwise the CPU. Apple's MPS must be asked for, since nobody has measured it."""
    if name is None or name == "auto":
        return torch.device("cuda") if torch.cuda.is_available() else CPU
    try:
        device = torch.device("cuda", name) if isinstance(name, int) else torch.device(name)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"There is no device called {name!r}. Give `device` cpu, cuda, cuda:N or mps.") from error
    if device.type == "cpu":
        return CPU
    backend = getattr(torch, device.type, None)
    count = backend.device_count() if hasattr(backend, "is_available") and backend.is_available() else 0  # type: ignore[union-attr]
    if (device.index or 0) >= count:
        raise InputError(f"torch finds no device {device} on this machine. Leave out `device`, or give `device='cpu'`.")
    return device


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    kind = f"{threads} CPU thread{'s' * (threads > 1)}" if device.type == "cpu" else device.type.upper()
    return f"{kind} ({platform.machine()})"


def seed_globally(seed: int, device: torch.device) -> None:
    """A run on the CPU leaves every other device alone."""
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed)
    else:
        torch.manual_seed(seed)


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """For draws that take no generator, such as dropout's. The caller's random state is put back afterwards."""
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        seed_globally(seed, device)
        yield
