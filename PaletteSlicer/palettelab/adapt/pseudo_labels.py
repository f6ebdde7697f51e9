"""A model's own labels for prepared scans, stored as cases to train on."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

from palettelab.augment.pipeline import Pipeline
from palettelab.segment.cases import Case, StoredCases, case_tensors
from palettelab.segment.loss import membership
from palettelab.segment.model import Model
from palettelab.segment.plan import Plan
from palettelab.segment.sampler import Sampler
from palettelab.segment.windows import sliding_window

OVERLAP = 0.25
AS_THEY_ARE = Pipeline("none", ())


@dataclass(frozen=True)
class Labeller(Model):
    """A model whose logits are another function of its patches."""

    function: Callable[[Tensor], Tensor]

    @classmethod
    def of(cls, model: Model, function: Callable[[Tensor], Tensor]) -> "Labeller":
        return cls(model.card, model.network, model.device, function)

    def features(self, images: Tensor) -> Tensor:
        return self.function(images)

    def head(self, features: Tensor) -> Tensor:
        """Its features are logits already."""
        return features.clone()


def probabilities_of(logits: Tensor, plan: Plan) -> Tensor:
    return logits.sigmoid() if plan.regions else logits.softmax(1)


def likeliest(evidence: Tensor, plan: Plan) -> Tensor:
    """Classes [B, 1, *space], for logits or anything else that is positive inside a region."""
    evidence = evidence.movedim(1, -1)
    if plan.regions:
        evidence = evidence @ torch.from_numpy(membership(plan)[:-1].T).to(evidence)
    return evidence.contiguous().argmax(-1)[:, None]


def one_plane(plan: Plan) -> Plan:
    """Of a 2-D model's planes, only the one that weighs most labels the scans."""
    heaviest = sorted(plan.planes, key=lambda plane: -plan.planes[plane])[:1]
    return plan.model_copy(update={"planes": dict.fromkeys(heaviest, 1.0)})


@torch.no_grad()
def tiled(model: Model, image: Tensor, overlap: float = 0) -> Iterator[Tensor]:
    """Blocks of probabilities, by default from as few windows as cover the scan."""
    [(across, patch, _)] = one_plane(model.card.plan).views
    yield from sliding_window(model, image.to(model.device), across, patch, overlap=overlap)


def labelled_by(
    model: Model,
    images: Iterable[Tensor],
    folder: Path,
    extend: Callable[[Tensor], Tensor] = lambda image: image,
    overlap: float = OVERLAP,
) -> StoredCases:
    """`extend` adds the channels that a labeller needs."""
    plan, files = model.card.plan, list[Path]()
    folder.mkdir(parents=True, exist_ok=True)
    kind = torch.uint8 if len(plan.labels) < 255 else torch.int32
    for image in images:
        blocks = tiled(model, extend(image), overlap)
        classes = torch.cat([likeliest(block - 0.5, plan)[:, 0].to(kind) for block in blocks])
        files.append(folder / f"{len(files)}.safetensors")
        save_file(case_tensors(image, classes.cpu().numpy(), plan), files[-1])
    return StoredCases(files, model.device)


def some_patches(
    cases: StoredCases, model: Model, batches: int, change: Callable[[Case], Case] = lambda case: case
) -> list[tuple[Tensor, Tensor]]:
    """Batches from scans all over the cohort. Every other patch is on something that the cases have."""
    plan = one_plane(model.card.plan).model_copy(update={"sampling": "foreground"})
    plan = plan.model_copy(update={"batch": max(2, plan.batch)})
    useful = [index for index, case in enumerate(cases) if case.locations] or range(len(cases))
    chosen = (change(cases[useful[turn * len(useful) // batches]]) for turn in range(batches))
    return [
        Sampler([case], plan, AS_THEY_ARE, (2**32,), model.device).batch(turn)
        for turn, case in enumerate(chosen)
    ]
