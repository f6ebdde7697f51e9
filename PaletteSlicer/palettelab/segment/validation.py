"""Choosing a checkpoint on validation subjects, as they are (v000) or all synthesised (v100)."""

from collections.abc import Iterable

import torch

from palettelab.augment.pipeline import Pipeline
from palettelab.augment.transform import Intensity, Transform
from palettelab.segment.cases import Cases
from palettelab.segment.design import Checkpoint
from palettelab.segment.loss import Loss
from palettelab.segment.networks import Segmenter
from palettelab.segment.plan import Plan
from palettelab.segment.sampler import Sampler
from palettelab.tensors.device import mixed_precision

COLUMNS: dict[Checkpoint, str] = {"v000": "validation_dice", "v100": "synthesised_dice"}
CHECKS = 10
SHARE_OF_STEPS = 0.012  # as many batches in each check
MOST_BATCHES = 100


def synthesis_of(steps: Iterable[Transform]) -> tuple[Transform, ...]:
    """The synthesis steps alone, made certain."""
    chosen = [step for step in steps if isinstance(step, Intensity) and step.synthesis and step.p]
    return tuple(step.model_copy(update={"p": 1.0}) for step in chosen)


class Validation:
    """Every check of every arm sees the same patches. The score is the mean Dice of their pooled voxels."""

    def __init__(self, cases: Cases, plan: Plan, pipeline: Pipeline, device: torch.device) -> None:
        forms: dict[Checkpoint, Pipeline] = {"v000": Pipeline("none", ())}
        if synthesis := synthesis_of(pipeline.steps):
            forms["v100"] = Pipeline(pipeline.name, synthesis)
        plan = plan.model_copy(update={"sampling": "foreground"})
        self.samplers = {name: Sampler(cases, plan, form, (2**32,), device) for name, form in forms.items()}
        self.loss, self.device, self.steps = Loss(plan, device), device, plan.steps

    def is_due(self, step: int) -> bool:
        return step * CHECKS // self.steps > (step - 1) * CHECKS // self.steps

    @torch.no_grad()
    def scores(self, network: Segmenter) -> dict[Checkpoint, float]:
        network.eval()
        scores = {}
        for name, sampler in self.samplers.items():
            counts = []
            for batch in range(min(MOST_BATCHES, 2 + int(SHARE_OF_STEPS * self.steps))):
                images, classes = sampler.batch(batch)
                with mixed_precision(self.device):
                    counts.append(self.loss.counts(network(images), classes))
            overlap, size = torch.stack(counts).sum(0)
            scores[name] = round(float((overlap / size).nanmean().nan_to_num()), 5)
        network.train()
        return scores
