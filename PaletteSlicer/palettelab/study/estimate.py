"""What a study's runs will cost, without running them."""

import math
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from palettelab.augment.recipes import find_recipe
from palettelab.data.config import read_config
from palettelab.runs.site import Site
from palettelab.segment.cases import RESIDENT_BYTES, Case, cache_name
from palettelab.segment.networks import make_network
from palettelab.segment.plan import Plan
from palettelab.segment.sampler import Sampler
from palettelab.segment.trainer import Trainer
from palettelab.study.engine import Work, open_study, stages, workers_for
from palettelab.study.manifest import is_derived
from palettelab.study.run import CACHE
from palettelab.tensors.device import choose_device, uses_gpu

PROGRAM_BYTES = 0.6e9
GPU_FLOPS, THREAD_FLOPS = 15e12, 50e9  # assumed, where no step is timed
LARGEST_PROBE = 1e11  # operations in a step that is quick enough to time on a CPU
PROBE_SECONDS = 1.0
ADAPTING = 0.3  # of a training, with the scoring of its checkpoints
SECONDS_PER_TESTED_VOXEL = 1e-7  # reading, scoring and writing


@dataclass(frozen=True)
class Cost:
    run: str
    done: bool
    minutes: float
    memory_gb: float
    disk_gb: float


@dataclass(frozen=True)
class Estimate:
    """`minutes` is for all that is left, `at_once` runs at a time. `disk_gb` includes the cache."""

    runs: list[Cost]
    at_once: int
    minutes: float
    memory_gb: float
    disk_gb: float
    basis: str


def estimate_study(
    path: Path, output: Path, *, device: str = "auto", jobs: int | None = None, site_file: Path | None = None
) -> Estimate:
    site = read_config(site_file, Site) if site_file else None
    on_gpu = site.gpus is not None if site else uses_gpu(device)
    experiment = open_study(path, output, on_gpu)
    planned = stages(experiment)
    devices, threads = workers_for(experiment, device, jobs)
    at_once = min(site.max_jobs or math.inf, max(map(len, planned[:2]))) if site else len(devices)
    clock = _Clock(None if site else devices[0], site.cpus if site else threads, on_gpu)
    costs = [[_cost(work, clock) for work in stage] for stage in planned]
    left = [[cost for cost in stage if not cost.done] for stage in costs]
    cached = {
        name: _case_bytes(split.plan, found.shape, found.spacing)
        for splits in experiment.splits.values()
        for split in splits
        for found in (*split.training, *split.validation)
        if not (output / CACHE / (name := cache_name(found, split.plan))).exists()
    }
    times = [[cost.minutes for cost in stage] for stage in left if stage]
    return Estimate(
        [cost for stage in costs for cost in stage],
        int(at_once),
        sum(max(*stage, sum(stage) / at_once) for stage in times),
        max((cost.memory_gb for stage in left for cost in stage), default=0),
        sum(cost.disk_gb for stage in left for cost in stage) + sum(cached.values()) / 1e9 * bool(times),
        "; ".join(sorted(clock.bases)),
    )


class _Clock:
    """Times a few steps of each design on the device, or else counts their operations."""

    def __init__(self, device: str | None, threads: int, on_gpu: bool) -> None:
        self.device, self.threads, self.on_gpu = device, threads, on_gpu
        self.bases: set[str] = set()
        self._rates: dict[str, float] = {}

    def seconds_per_step(self, plan: Plan) -> float:
        operations = _count(plan.model_dump_json())[0]
        design = repr((plan.budget, plan.network.kind, len(plan.planes), plan.batch, plan.optimiser))
        if design not in self._rates:
            if self.device and (self.on_gpu or operations < LARGEST_PROBE):
                self._rates[design] = operations / self._time(plan, self.device)
                self.bases.add("a few steps timed on this machine")
            else:
                self._rates[design] = GPU_FLOPS if self.on_gpu else THREAD_FLOPS * self.threads
                self.bases.add(f"an assumed {self._rates[design] / 1e12:g} TFLOP/s")
        return operations / self._rates[design]

    def _time(self, plan: Plan, device_name: str) -> float:
        device = choose_device(device_name, announce=False)
        shape = np.max([patch for _, patch, _ in plan.views], axis=0).tolist()
        image, classes = torch.rand(plan.channels, *shape), torch.zeros((1, *shape), dtype=torch.uint8)
        case = Case(image.to(device), classes.to(device), np.zeros(0), [])
        typical = find_recipe("palette").pipeline(training=True)
        trainer = Trainer(make_network(plan).to(device), Sampler([case], plan, typical, (0, 0), device))
        before, marks = torch.get_num_threads(), list[float]()
        torch.set_num_threads(self.threads)
        try:
            while len(marks) < 4 or marks[-1] - marks[1] < PROBE_SECONDS:
                float(trainer.step(len(marks), 0))
                marks.append(time.monotonic())
        finally:
            torch.set_num_threads(before)
        return float(np.median(np.diff(marks[1:])))


def _cost(work: Work, clock: _Clock) -> Cost:
    experiment, slot = work.experiment, work.slots[0]
    splits = experiment.splits[slot.contrast, slot.arm]
    split = splits[slot.fold or 0]
    arm = experiment.study.arms[slot.arm]
    plan, masked = split.plan, bool(slot.masked and arm.outer_mask)
    trains, step = slot.fold is not None and not masked, clock.seconds_per_step(plan)
    _, activations, weights = _count(plan.model_dump_json())
    scans = [test.found for test in experiment.tests(slot).values()]
    windows = sum(
        math.prod(
            n if side == 1 else max(1, math.ceil(2 * n / side) - 1)
            for n, side in zip(grid, patch, strict=True)
        )
        for grid in (plan.grid(found.shape, found.spacing) for found in scans)
        for _, patch, _ in plan.views
    )
    voxels = [math.prod(found.shape) for found in scans]
    models = (len(splits) if slot.fold is None else 1) * (1 + masked)
    testing = models * windows * step / plan.batch / 3 + SECONDS_PER_TESTED_VOXEL * sum(voxels)
    training = plan.steps * step * (1.05 if split.validation else 1) * trains
    if is_derived(arm.adapt):
        training *= 0 if arm.adapt == "histogram" else ADAPTING
    cases = min(
        RESIDENT_BYTES, sum(_case_bytes(plan, found.shape, found.spacing) for found in split.training)
    )
    memory = PROGRAM_BYTES + max(cases + 1.5 * activations + 4 * weights, 30 * max(voxels, default=0))
    disk = weights * (3 if split.validation else 1) * trains + sum(voxels) / 50
    return Cost(work.title, work.is_done(), (training + testing) / 60, memory / 1e9, disk / 1e9)


def _case_bytes(plan: Plan, shape: tuple[int, ...], spacing: tuple[float, ...]) -> int:
    return (4 * plan.channels + 1) * math.prod(plan.grid(shape, spacing))


@cache
def _count(plan_as_json: str) -> tuple[int, int, int]:
    """A training step's operations, and the bytes of its activations and of the weights."""
    plan, kept = Plan.model_validate_json(plan_as_json), []

    def keep(tensor: Tensor) -> Tensor:
        kept.append(tensor)
        return tensor

    with torch.device("meta"):
        network = make_network(plan)
        images = torch.empty(plan.batch, plan.channels, *plan.patch[: network.ndim])
        with (
            FlopCounterMode(display=False) as counter,
            torch.autograd.graph.saved_tensors_hooks(keep, lambda t: t),
        ):
            network(images)
    activations = {id(tensor): tensor.nbytes for tensor in kept}
    return (
        3 * counter.get_total_flops(),
        sum(activations.values()),
        sum(p.nbytes for p in network.parameters()),
    )
