"""All that a run must remember to go on exactly. Batches and random draws follow from the step, so are not here."""

from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor

from .rate import RateController


@dataclass
class RunState:
    controller: RateController
    step: int = 0
    tokens: int = 0
    training_seconds: float = 0.0
    progress: float = 0.0  # the share of the run that is done
    checks: int = 0  # held-out checks made
    bad_steps: int = 0  # in a row
    recent_loss: float | None = None  # nats a token
    history: list[dict[str, Any]] = field(default_factory=list)
    best: dict[str, Any] | None = None  # the entry of `history` that `best_weights` belong to
    best_weights: dict[str, Tensor] = field(default_factory=dict)


def trained_weights(model: Any) -> dict[str, Tensor]:
    return {
        name: parameter.detach().cpu().clone()
        for name, parameter in model.named_parameters()
        if parameter.requires_grad
    }


def pack(
    state: RunState, model: Any, optimizers: list[torch.optim.Optimizer]
) -> tuple[dict[str, Tensor], dict[str, Any]]:
    tensors = {f"model/{name}": weight for name, weight in trained_weights(model).items()}
    tensors |= {f"best/{name}": weight for name, weight in state.best_weights.items()}
    for number, optimizer in enumerate(optimizers):
        for index, moments in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer{number}/{index}/{name}": value.cpu() for name, value in moments.items()}
    plain = {name: value for name, value in vars(state).items() if name != "best_weights"}
    return tensors, plain | {"controller": asdict(state.controller)}


def unpack(
    tensors: dict[str, Tensor], plain: dict[str, Any], model: Any, optimizers: list[torch.optim.Optimizer]
) -> RunState:
    def under(prefix: str) -> dict[str, Tensor]:
        return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}

    model.load_state_dict(under("model/"), strict=False)
    for number, optimizer in enumerate(optimizers):
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in under(f"optimizer{number}/").items():
            index, name = key.split("/")
            moments.setdefault(int(index), {})[name] = value
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    plain = plain | {"controller": RateController(**plain["controller"])}
    return RunState(**plain, best_weights=under("best/"))
