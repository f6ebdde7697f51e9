"""The optimisers that a plan can name."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import SGD, Adam, AdamW, Optimizer

from palettelab.segment.networks import Segmenter
from palettelab.segment.plan import Plan

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Muon(Optimizer):
    """Nesterov momentum, orthogonalised per kernel (Jordan et al. 2024). torch's own takes only matrices."""

    def __init__(self, kernels: Iterable[Tensor], lr: float) -> None:
        super().__init__(kernels, {"lr": lr, "momentum": 0.9, "weight_decay": 0.01})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        a, b, c = _NEWTON_SCHULZ
        for group in self.param_groups:
            for kernel in group["params"]:
                if not (state := self.state[kernel]):
                    state["velocity"] = torch.zeros_like(kernel)
                velocity = state["velocity"]
                velocity.lerp_(kernel.grad, 1 - group["momentum"])
                update = kernel.grad.lerp(velocity, group["momentum"]).reshape(len(kernel), -1)
                update /= update.norm() + 1e-7
                for _ in range(5):
                    gram = update @ update.T
                    update = torch.addmm(
                        update, torch.addmm(gram, gram, gram, beta=b, alpha=c), update, beta=a
                    )
                kernel.mul_(1 - group["lr"] * group["weight_decay"]).sub_(
                    update.view(kernel.shape), alpha=group["lr"]
                )


def make_optimisers(network: Segmenter, plan: Plan, device: torch.device) -> list[Optimizer]:
    """Between them they cover every parameter, each at the peak of its learning rate."""
    # Fused updates are the fastest, and on a GPU the only ones that loss scaling does not wait for.
    fused, rate, parameters = device.type in ("cpu", "cuda"), plan.learning_rate, list(network.parameters())
    if plan.optimiser == "sgd":
        return [SGD(parameters, rate, momentum=0.99, nesterov=True, weight_decay=3e-5, fused=fused)]
    if plan.optimiser == "adam":
        return [Adam(parameters, rate, fused=fused)]
    if plan.optimiser == "adamw":
        return [AdamW(parameters, rate, weight_decay=0.01, fused=fused)]
    # Muon suits the kernels between hidden layers: all but the first and the heads'.
    hidden = [p for p in parameters if all(p is not head.weight for head in network.heads)]
    kernels = [p for p in hidden if p.ndim > 1][1:]
    rest = [p for p in parameters if all(p is not kernel for kernel in kernels)]
    return [Muon(kernels, rate), AdamW(rest, 1.5 * rate, betas=(0.9, 0.99), weight_decay=0, fused=fused)]
