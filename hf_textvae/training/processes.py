"""The device and the processes of a run."""

import os
from contextlib import ExitStack
from datetime import timedelta

import torch
from accelerate import Accelerator
from accelerate.tracking import get_available_trackers
from accelerate.utils import InitProcessGroupKwargs, broadcast, broadcast_object_list, parse_flag_from_env

from hf_textvae_options import TrainingArguments

from ..inference.devices import choose_device
from ..modeling.base import NativeModel
from ..modeling.errors import InputError
from .run_folder import RunFolder

# For the first process to compute every feature, or to finish the model. NCCL would give up after ten minutes.
MAX_WAIT = timedelta(days=2)


def start_accelerator(args: TrainingArguments, folder: RunFolder) -> tuple[Accelerator, torch.device]:
    """With the device to train on. Only for several processes is that Accelerate's, which would take MPS unasked."""
    installed = [str(tracker) for tracker in get_available_trackers()]
    if args.tracker and args.tracker not in installed:
        raise InputError(
            f"The tracker {args.tracker!r} is unknown or not installed. Install it with pip; "
            f"those at hand are: {', '.join(installed) or 'none'}."
        )
    device = choose_device(args.device or ("cpu" if parse_flag_from_env("ACCELERATE_USE_CPU") else None))
    processes = int(os.environ.get("WORLD_SIZE", 1))
    if processes > 1 and (device.index is not None or device.type == "mps"):
        raise InputError(f"Several processes cannot share the device {device}. Give `device='cuda'` or `device='cpu'`.")
    accelerator = Accelerator(
        cpu=processes > 1 and device.type == "cpu",
        log_with=args.tracker,
        project_dir=str(folder.run / "trackers"),
        kwargs_handlers=[InitProcessGroupKwargs(timeout=MAX_WAIT)],
    )
    if accelerator.mixed_precision not in ("no", "bf16"):
        raise InputError(f"Mixed precision {accelerator.mixed_precision} is not supported. Use bf16, or none.")
    if processes != accelerator.num_processes:
        raise InputError(
            "These processes were started together but cannot reach each other. On CPUs, give `device='cpu'`."
        )
    return accelerator, accelerator.device if processes > 1 else device


def lock(accelerator: Accelerator, folder: RunFolder, resume: bool, overwrite: bool, held: ExitStack) -> None:
    """The main process takes the folder, and all stop if it cannot."""
    refusal = [None]
    if accelerator.is_main_process:
        try:
            held.enter_context(folder.locked())
            folder.check(resume, overwrite)
        except (InputError, OSError) as error:
            refusal = [str(error)]  # type: ignore[list-item]
    if (message := broadcast_object_list(refusal)[0]) is not None:
        raise InputError(message)


def share_start(model: NativeModel, accelerator: Accelerator) -> None:
    """Principal components can come out turned on another machine, and after this only gradients are shared."""
    if accelerator.num_processes > 1:
        loaded = {
            id(tensor) for part in model.pretrained_parts().values() for tensor in (*part.parameters(), *part.buffers())
        }
        for tensor in (*model.parameters(), *model.buffers()):
            if id(tensor) not in loaded:
                broadcast(tensor.data)


class Alone:
    """In place of an `Accelerator`, for what one process trains while any others wait. A real one would count them."""

    process_index, num_processes, mixed_precision = 0, 1, "no"

    def backward(self, loss: torch.Tensor) -> None:
        loss.backward()

    def log(self, values: dict[str, float], step: int) -> None:
        pass
