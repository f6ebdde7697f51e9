"""The training loop."""

import time
from collections.abc import Callable

import torch
from torch import Tensor

from palettelab.files import UserError
from palettelab.segment.loss import dice_cross_entropy
from palettelab.segment.optimisers import make_optimisers
from palettelab.segment.plan import Plan
from palettelab.segment.sampler import Sampler
from palettelab.segment.unet import UNet
from palettelab.tensors.device import mixed_precision

WARM_UP = 0.02
LARGEST_GRADIENT = 12.0
STEPS_PER_RECORD = 25


class Trainer:
    def __init__(self, network: UNet, plan: Plan, sampler: Sampler, device: torch.device) -> None:
        self.network, self.plan, self.sampler, self.device = network, plan, sampler, device
        self.parameters = list(network.parameters())
        self.optimisers = make_optimisers(network, plan, device)
        self.scaler = torch.amp.GradScaler(enabled=device.type == "cuda")

    def step(self, step: int, done: float) -> Tensor:
        """One update, at the share `done` of the schedule."""
        share = min(1.0, 0.1 + done / WARM_UP) * (1 - done) ** 0.9
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = share * optimiser.defaults["lr"]
        images, classes = self.sampler.batch(step)
        with mixed_precision(self.device):
            logits = self.network(images)
        loss = dice_cross_entropy(logits, classes)
        self.network.zero_grad()
        self.scaler.scale(loss).backward()
        for optimiser in self.optimisers:
            self.scaler.unscale_(optimiser)
        torch.nn.utils.clip_grad_norm_(self.parameters, LARGEST_GRADIENT)
        for optimiser in self.optimisers:
            self.scaler.step(optimiser)
        self.scaler.update()
        return loss.detach()

    def fit(self, minutes: float | None, report: Callable[[float], None]) -> list[dict[str, float]]:
        """Train for the plan's steps, or for `minutes`. Returns the mean loss of every few steps."""
        history: list[dict[str, float]] = []
        losses = []
        step, done, start = 0, 0.0, time.monotonic()
        while done < 1:
            losses.append(self.step(step, done))
            step += 1
            seconds = time.monotonic() - start
            done = step / self.plan.steps if minutes is None else min(1.0, seconds / (60 * minutes))
            if len(losses) == STEPS_PER_RECORD or done >= 1:
                loss = torch.stack(losses).mean()
                if not loss.isfinite():
                    raise UserError(f"The loss stopped being finite by step {step}. Try a milder recipe.")
                history.append({"step": step, "seconds": round(seconds, 1), "loss": round(float(loss), 5)})
                losses.clear()
            report(done)
        return history
