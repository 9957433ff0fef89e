"""Muon for the inner matrices and AdamW for the rest."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from hf_textvae_options import OptimizerConfig

from ..modeling.base import NativeModel

LORA_LR_MULTIPLIER = 10  # an adapter starts from nothing, and learns faster than the weights that it stands for
USUAL_WEIGHT = 0.1  # the root mean square of a tensor that learns at just the tuning rate
LEAST_WEIGHT = 1e-3  # or a bias that starts at zero would stay there
ADAM_BETAS = (0.9, 0.99)
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Jordan et al. 2024


def orthogonalise(matrices: Tensor, rounds: int = 3) -> Tensor:
    """Push the singular values of [count, rows, columns] towards 1.

    Newton-Schulz, run on the small Gram matrix, so that the long side is multiplied only twice.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, rounds).mT
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-20)
    gram = matrices @ matrices.mT
    bound = gram.norm(dim=(1, 2), keepdim=True).clamp(min=1e-20)  # on the largest squared singular value
    gram /= bound
    linear, cubic, quintic = NEWTON_SCHULZ
    transform = None
    for remaining in reversed(range(rounds)):
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        factor.diagonal(dim1=1, dim2=2).add_(linear)
        transform = factor if transform is None else factor @ transform
        if remaining:
            gram = factor @ gram @ factor
    return (transform * bound.rsqrt()) @ matrices


class Muon(torch.optim.Optimizer):
    """As `torch.optim.Muon`, but in float32, which is thirty times faster on a CPU, and batched by shape."""

    def __init__(self, parameters: Iterable[Any], lr: float, weight_decay: float, momentum: float = 0.95) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for parameter in group["params"]:
                if not self.state[parameter]:
                    self.state[parameter]["momentum"] = torch.zeros_like(parameter)
                velocity = self.state[parameter]["momentum"].lerp_(parameter.grad, 1 - group["momentum"])
                direction = parameter.grad.lerp(velocity, group["momentum"]).flatten(1)  # a convolution as a matrix
                by_shape[direction.shape].append((parameter, direction))
            for (rows, columns), pairs in by_shape.items():
                updates = orthogonalise(torch.stack([direction for _, direction in pairs]))
                step_size = group["lr"] * max(1, rows / columns) ** 0.5
                for (parameter, _), update in zip(pairs, updates, strict=True):
                    parameter.mul_(1 - group["lr"] * group["weight_decay"]).sub_(
                        update.reshape_as(parameter), alpha=step_size
                    )


def build_optimizers(
    model: NativeModel, config: OptimizerConfig, projections: Iterable[nn.Module] = ()
) -> list[torch.optim.Optimizer]:
    """`projections` start as principal components, and learn slowly. A checkpoint numbers the groups in this order."""
    native = [module for module in model.modules() if isinstance(module, NativeModel)]
    inner = {weight for part in native for layer in part.inner_layers() for weight in layer.parameters()}
    projecting = {weight for layer in projections for weight in layer.parameters()}
    pretrained = {
        weight: "lora" if hasattr(part, "peft_config") else "pretrained"
        for part in model.pretrained_parts().values()
        for weight in part.parameters()
    }
    kinds: dict[str, list[Tensor]] = defaultdict(list)
    for weight in model.parameters():
        matrix = "projections" if weight in projecting else "inner" if weight in inner else "tables"
        if weight.requires_grad:
            kinds[pretrained.get(weight, matrix if weight.ndim > 1 else "vectors")].append(weight)

    learning_rates = {
        "vectors": config.learning_rate,
        "projections": config.projection_learning_rate,
        "lora": LORA_LR_MULTIPLIER * config.tuning_learning_rate,
        "pretrained": config.tuning_learning_rate,
    }
    groups = [{"params": kinds["tables"], "weight_decay": config.weight_decay}]
    groups += [{"params": kinds[kind], "lr": lr, "weight_decay": 0.0} for kind, lr in learning_rates.items()]
    return [
        Muon([{"params": kinds["inner"]}], config.muon_learning_rate, config.weight_decay),
        torch.optim.AdamW(groups, config.learning_rate, ADAM_BETAS, fused=True),
    ]


def build_relative_optimizer(model: NativeModel, config: OptimizerConfig) -> list[torch.optim.Optimizer]:
    """Each pretrained tensor learns in proportion to its size, as T5 did in pretraining: its own differ tenfold."""
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    sizes = [max(float(weight.detach().square().mean().sqrt()), LEAST_WEIGHT) / USUAL_WEIGHT for weight in trained]
    groups = [
        {"params": [weight], "lr": config.tuning_learning_rate * size}
        for weight, size in zip(trained, sizes, strict=True)
    ]
    return [torch.optim.AdamW(groups, betas=ADAM_BETAS, weight_decay=0.0, fused=True)]


def learning_rate_share(step: int, progress: float, warmup_steps: int = 20, decay_share: float = 0.8) -> float:
    """A short rise, flat, then a straight fall to zero at the end of the run."""
    return min((step + 1) / warmup_steps, 1.0, max(1 - progress, 0.0) / decay_share)
