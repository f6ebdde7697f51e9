"""The training loop."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from palettelab.files import UserError
from palettelab.segment.loss import Loss
from palettelab.segment.networks import Segmenter
from palettelab.segment.optimisers import make_optimisers
from palettelab.segment.plan import Plan
from palettelab.segment.sampler import Sampler
from palettelab.segment.state import State, restore, snapshot, store
from palettelab.segment.validation import COLUMNS, Validation
from palettelab.tensors.device import reuse_freed_memory, training_precision

WARM_UP = 0.02
LARGEST_GRADIENT = 12.0
STEPS_PER_RECORD = 25
SECONDS_PER_SAVE = 20.0
SHARE_FOR_SAVING = 0.02


class Diverged(UserError):
    pass


class Objective(nn.Module):
    """What a training minimises. Its buffers are saved with the training."""

    def __init__(self, plan: Plan, device: torch.device) -> None:
        super().__init__()
        self.loss = Loss(plan, device)

    def forward(self, network: Segmenter, images: Tensor, classes: Tensor) -> Tensor:
        with training_precision(images.device):
            scales = network.at_every_scale(images)
        return self.loss(scales, classes)


def rise_and_decay(done: float) -> float:
    """The share of the peak learning rate."""
    return min(1.0, 0.1 + done / WARM_UP) * (1 - done) ** 0.9


class Trainer:
    """The objective and the optimisers are the plan's, unless others are given."""

    def __init__(
        self,
        network: Segmenter,
        sampler: Sampler,
        validation: Validation | None = None,
        *,
        objective: Objective | None = None,
        optimisers: Sequence[Optimizer] = (),
        schedule: Callable[[float], float] = rise_and_decay,
    ) -> None:
        self.network, self.sampler, self.validation = network, sampler, validation
        self.plan, self.device, self.schedule = sampler.plan, sampler.device, schedule
        self.parameters = list(network.parameters())
        self.objective = objective or Objective(self.plan, self.device)
        self.stored = nn.ModuleList([network, self.objective]) if self.objective.state_dict() else network
        self.optimisers = optimisers or make_optimisers(network, self.plan, self.device)
        self.scaler = torch.amp.GradScaler(enabled=self.device.type == "cuda")
        self.state = State()
        reuse_freed_memory()

    def step(self, step: int, done: float) -> Tensor:
        """One update, at the share `done` of the schedule."""
        share = self.schedule(done)
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = share * optimiser.defaults["lr"]
        start = time.monotonic()
        images, classes = self.sampler.batch(step)
        self.state.data_seconds += time.monotonic() - start
        self._seed_dropout(step)
        loss = self.objective(self.network, images, classes)
        self.network.zero_grad()
        self.scaler.scale(loss).backward()
        for optimiser in self.optimisers:
            self.scaler.unscale_(optimiser)
        torch.nn.utils.clip_grad_norm_(self.parameters, LARGEST_GRADIENT)
        for optimiser in self.optimisers:
            self.scaler.step(optimiser)
        self.scaler.update()
        return loss.detach()

    def fit(self, minutes: float | None, saved: Path, report: Callable[[float], None]) -> State:
        """Train for the plan's steps, or for `minutes`, carrying on from the file `saved` and renewing it."""
        state = self.state = restore(saved, self.stored, self.optimisers, self.scaler)
        start, next_save = time.monotonic() - state.seconds, state.seconds + SECONDS_PER_SAVE

        def done() -> float:
            return min(
                1.0, state.step / self.plan.steps if minutes is None else state.seconds / (60 * minutes)
            )

        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            while done() < 1:
                state.losses.append(self.step(state.step, done()))
                state.step, state.seconds = state.step + 1, time.monotonic() - start
                checking = self.validation is not None and self.validation.is_due(state.step)
                if checking or state.step % STEPS_PER_RECORD == 0 or done() == 1:
                    self._record(checking)
                if (before := time.monotonic() - start) >= next_save:
                    store(saved, state, self.stored, self.optimisers, self.scaler)
                    taken = time.monotonic() - start - before
                    next_save = before + max(SECONDS_PER_SAVE, taken / SHARE_FOR_SAVING)
                report(done())
        return state

    def _record(self, checking: bool) -> None:
        state, loss = self.state, torch.stack(self.state.losses).mean()
        if not loss.isfinite():
            raise Diverged(f"The loss stopped being finite by step {state.step}. Try a milder recipe.")
        record = {"step": state.step, "seconds": round(state.seconds, 1), "loss": round(float(loss), 5)}
        for name, dice in (
            self.validation.scores(self.network).items() if self.validation and checking else ()
        ):
            record[COLUMNS[name]] = dice
            if all(dice >= earlier.get(COLUMNS[name], 0) for earlier in state.history):
                state.best[name], state.best_steps[name] = snapshot(self.network), state.step
        state.history.append(record)
        state.losses.clear()

    def _seed_dropout(self, step: int) -> None:
        seed = int(np.random.SeedSequence((*self.sampler.key, step)).generate_state(1)[0])
        on_gpu = self.device.type == "cuda"
        (torch.cuda.default_generators[self.device.index] if on_gpu else torch.default_generator).manual_seed(
            seed
        )
