"""What a user may choose about a model. The plan is made from these choices and the training scans."""

import re
from dataclasses import dataclass
from math import inf
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from palettelab.data.config import Count, Settings, items, one_of
from palettelab.files import UserError, suggest

Kind = Literal["unet", "resenc", "classic", "enet"]
Plane = Literal["axial", "coronal", "sagittal"]
Normalisation = Literal["foreground", "min-max", "ct"]
Loss = Literal["dice+ce", "ce", "dice"]
Sampling = Literal["foreground", "balanced", "uniform"]
Optimiser = Literal["muon", "adamw", "adam", "sgd"]
Checkpoint = Literal["last", "v000", "v100"]
AXES: dict[Plane, int] = {"axial": 2, "coronal": 1, "sagittal": 0}
LEARNING_RATES: dict[Optimiser, float] = {"muon": 2e-2, "adamw": 1e-3, "adam": 1e-3, "sgd": 1e-2}


@dataclass(frozen=True)
class Budget:
    """Scans that would hold more than `patches_per_scan` patches are trained at a coarser spacing."""

    patch_voxels: int
    patches_per_scan: float
    light: bool
    steps: int
    optimiser: Optimiser


BUDGETS = {
    "brief": Budget(42_000, 28, True, 600, "muon"),
    "quick": Budget(80_000, 14, True, 2_000, "muon"),
    "full": Budget(128**3, 32, False, 25_000, "adamw"),
    "published": Budget(128**3, inf, False, 250_000, "sgd"),
}


def budget_name(name: str | None, on_gpu: bool) -> str:
    if name is None:
        return "full" if on_gpu else "quick"
    if name.lower() not in BUDGETS:
        raise UserError(f"There is no budget '{name}'. {suggest(name, BUDGETS)}")
    return name.lower()


class Design(Settings):
    """What is left out follows the budget. With `planes` the network is 2-D, and their values weigh them."""

    budget: str | None = None
    steps: Count | None = None
    epochs: Count | None = None
    network: Annotated[Kind, one_of(Kind)] = "unet"
    planes: dict[Annotated[Plane, one_of(Plane)], Annotated[float, Field(gt=0)]] = {}
    deep_supervision: bool | None = None
    normalisation: Annotated[Normalisation, one_of(Normalisation)] = "foreground"
    loss: Annotated[Loss, one_of(Loss)] = "dice+ce"
    sampling: Annotated[Sampling, one_of(Sampling)] = "foreground"
    optimiser: Annotated[Optimiser, one_of(Optimiser)] | None = None
    learning_rate: float | None = Field(None, gt=0, le=1)
    batch: int | None = Field(None, ge=1, le=1024)

    @field_validator("budget")
    @classmethod
    def _known_budget(cls, name: str | None) -> str | None:
        return name and budget_name(name, on_gpu=False)

    @field_validator("planes", mode="before")
    @classmethod
    def _axial_counts_twice(cls, given: Any) -> Any:
        if isinstance(given, str | list | tuple):
            return {plane: 1 + bool(re.fullmatch(r"(?i)\s*axial\s*", str(plane))) for plane in items(given)}
        return given or {}

    @model_validator(mode="after")
    def _one_length(self) -> "Design":
        if self.steps and self.epochs:
            raise ValueError("give the steps or the epochs, not both")
        return self

    def over(self, shared: "Design") -> "Design":
        """These choices, and the shared ones where none was made here."""
        own = self.model_fields_set & set(Design.model_fields)
        own |= {"steps", "epochs"} if self.steps or self.epochs else set()
        chosen = {name: getattr(self if name in own else shared, name) for name in Design.model_fields}
        return Design(**chosen)
