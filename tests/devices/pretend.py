"""A second device for machines that have none. Its tensors lie on the CPU, in storages that carry a tag.

It answers to the name `mps`. It enforces the rules on mixed operands that all of torch's devices share, and refuses
what Apple's backend does. What autograd does inside a backward pass, it does not see.
"""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

DEVICE = torch.device("mps", 0)
# These take only the shape or the values of their second operand.
ANY_OPERANDS = {
    "copy_",
    "expand_as",
    "view_as",
    "reshape_as",
    "new_tensor",
    "__set__",
    "_has_compatible_shallow_copy_type",
}
NO_SCALARS_EITHER = {"cat", "stack"}


class DeviceError(RuntimeError):
    pass


def is_there(tensor):
    return tensor.layout == torch.strided and getattr(tensor.untyped_storage(), "is_pretended", False)


def tensors_in(value):
    if isinstance(value, Tensor):
        return [value]
    return [tensor for part in value for tensor in tensors_in(part)] if isinstance(value, list | tuple) else []


def tagged(result):
    for tensor in tensors_in(result):
        if tensor.dtype == torch.float64:
            raise DeviceError("MPS has no float64")
        tensor.untyped_storage().is_pretended = True
    return result


def moved(tensor, there):
    if is_there(tensor) == there:
        return tensor
    return tagged(tensor.clone()) if there else tensor.clone()


def names_it(device):
    return torch.device(device).type == DEVICE.type


class PretendDevice(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.operations = 0  # on the device, so that a test can tell that it was used

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.__name__
        if name == "__get__":
            return self._attribute(func.__self__.__name__, args[0], func(*args))
        if name == "to":
            return self._to(args[0], args[1:], kwargs)
        if name == "cpu":
            return moved(args[0], there=False)
        if name == "_parse_to":
            return func(*args, **kwargs)
        operands = tensors_in([args, list(kwargs.values())])
        if kwargs.get("device") is not None:
            if there := names_it(kwargs["device"]):
                self._check(name, args, kwargs, [])
                kwargs["device"] = "cpu"
            result = func(*args, **kwargs)
            return moved(result, there) if isinstance(result, Tensor) else result
        if not any(map(is_there, operands)):
            return func(*args, **kwargs)
        self.operations += 1
        if name in ANY_OPERANDS:
            result = func(*args, **kwargs)
            return tagged(result) if name == "new_tensor" and is_there(args[0]) else result
        if name in ("__getitem__", "__setitem__"):
            self._check_indexing(*args)
        else:
            self._check(name, args, kwargs, operands)
        result = func(*args, **kwargs)
        return tagged(result) if name != "__setitem__" else result

    def _attribute(self, name, tensor, value):
        if name not in ("device", "is_cpu", "is_mps", "grad") or not is_there(tensor):
            return value
        return tagged(value) if name == "grad" else {"device": DEVICE, "is_cpu": False, "is_mps": True}[name]

    def _to(self, tensor, args, kwargs):
        copy = kwargs.pop("copy", False)
        if args and isinstance(args[0], Tensor):
            there, dtype = is_there(args[0]), args[0].dtype
        else:
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
            if device is not None and device.type == "meta":
                return tensor.to(*args, **kwargs)
            there = is_there(tensor) if device is None else names_it(device)
        cast = tensor.to(dtype or tensor.dtype, copy=copy or there != is_there(tensor))
        return tagged(cast) if there else cast

    def _check_indexing(self, tensor, index, value=None):
        indices = tensors_in(index)
        if not is_there(tensor) and any(is_there(part) and part.ndim for part in indices):
            raise DeviceError("indices should be either on cpu or on the same device as the indexed tensor")
        parts = index if isinstance(index, tuple) else (index,)
        is_a_copy = all(part is None or part is ... or isinstance(part, int | slice) for part in parts)
        if isinstance(value, Tensor) and value.ndim and not is_a_copy and is_there(value) != is_there(tensor):
            raise DeviceError("Expected all tensors to be on the same device, in index_put")

    def _check(self, name, args, kwargs, operands):
        if name in ("numpy", "__array__"):
            raise DeviceError("can't convert a tensor on the device to numpy; use Tensor.cpu() first")
        strays = [tensor for tensor in operands if not is_there(tensor) and (tensor.ndim or name in NO_SCALARS_EITHER)]
        in_place = name.endswith("_") and not name.endswith("__") or name in ("__iadd__", "__isub__", "__imul__")
        if strays or (in_place and isinstance(args[0], Tensor) and not is_there(args[0])):
            raise DeviceError(f"Expected all tensors to be on the same device, in {name}")
        if any(isinstance(value, torch.Generator) for value in (*args, *kwargs.values())):
            raise DeviceError(f"Expected a generator for the device, and found one for the CPU, in {name}")
        if name == "random_" and args[1:2] == (-(2**63),):
            raise DeviceError("MPS cannot draw from the whole range of int64")
        if name.startswith("adaptive_avg_pool"):
            side, cells = args[0].shape[-1], args[1] if isinstance(args[1], int) else args[1][-1]
            if side % cells and cells % side:
                raise DeviceError("Adaptive pool MPS: input sizes must be divisible by output sizes")
        if kwargs.get("sparse"):
            raise DeviceError("MPS lacks operations on sparse gradients")


@contextmanager
def pretend_device():
    replaced = {
        "torch.mps.is_available": lambda: True,
        "torch.mps.device_count": lambda: 1,
        "torch.mps.get_rng_state": lambda device: None,
        "torch.mps.set_rng_state": lambda state, device: None,
        # It asks C++ for its tensors' device, and MPS is not among those that it allows `foreach=True` on.
        "torch.nn.utils.clip_grad._has_foreach_support": lambda *_: False,
        "torch.nn.utils.clip_grad._device_has_foreach_support": lambda *_: False,
    }
    with ExitStack() as stack:
        for target, replacement in replaced.items():
            stack.enter_context(patch(target, replacement))
        yield stack.enter_context(PretendDevice())
