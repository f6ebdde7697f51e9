"""The encoders that a probe file can name."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ValidationInfo, model_validator

from palettelab.data.config import File, Listed, Settings, folder_of, one_of
from palettelab.files import suggest
from palettelab.files.text import typed_path

HUB = "hf://"
Kind = Literal["cnn3d", "anatcl-global", "anatcl-local", "brainiac", "swinbrain", "3d-neuro-simclr"]


@dataclass(frozen=True)
class Published:
    """`weights` says where its authors publish them."""

    title: str
    method: str
    weights: str = ""


def _anatcl(descriptor: str) -> Published:
    return Published(
        f"AnatCL ({descriptor})",
        "the 512 pooled outputs of a 3-D ResNet-18, on the grey-matter map resized to 121 × 128 × 121",
        "fold0.pth to fold4.pth at https://gitlab.di.unito.it/barbano/anatcl-pretrained, "
        f"in resnet18-anatcl-{descriptor[0]}3",
    )


PUBLISHED: dict[Kind, Published] = {
    "cnn3d": Published(
        "CNN3D",
        "the 512 outputs of an untrained four-block network (seed 0), on the scan resized to 91 × 109 × 91 "
        "and z-scored",
    ),
    "anatcl-global": _anatcl("global"),
    "anatcl-local": _anatcl("local"),
    "brainiac": Published(
        "BrainIAC",
        "the 768 values of a vision transformer's first token, on the scan resized to 96 × 96 × 96 and "
        "z-scored",
        "BrainIAC.ckpt through https://github.com/AIM-KannLab/BrainIAC",
    ),
    "swinbrain": Published(
        "SwinBrain",
        "the 384 pooled outputs of a Swin UNETR's bottleneck, on three copies of the scan resized to "
        "128 × 128 × 64 and z-scored",
        "Brain_Swin_UNETR.pth through https://github.com/MAI-Lab-West-China-Hospital/SwinBrain",
    ),
    "3d-neuro-simclr": Published(
        "3D-Neuro-SimCLR",
        "the 512 pooled outputs of a 3-D ResNet-18, on a crop of 150 × 192 × 192 mm z-scored in the brain",
        "simclr_3d_brain_foundation.tar at https://github.com/emilykaczmarek/3D-Neuro-SimCLR/releases",
    ),
}


def _places(given: Any, info: ValidationInfo) -> Any:
    """A path may hold a comma, so several need a list."""
    places = [given] if isinstance(given, str) else given or []
    return [
        place if str(place).startswith(HUB) else str(typed_path(folder_of(info), str(place)))
        for place in places
    ]


class EncoderChoice(Settings):
    """A published `encoder` with its `checkpoint`, or the folder of a `model` trained here.

    `preprocessing` names those that it is run on, if not all that suit it.
    """

    encoder: Annotated[Kind, one_of(Kind)] | None = None
    checkpoint: Annotated[tuple[str, ...], BeforeValidator(_places)] = ()
    model: File | None = None
    preprocessing: Annotated[tuple[str, ...], Listed] = ()

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, str):
            return given
        if re.sub(r"[\s_-]", "", given.lower()) in (kind.replace("-", "") for kind in PUBLISHED):
            return {"encoder": given}
        if not typed_path(folder_of(info), given).exists():
            raise ValueError(f"there is no encoder or model folder '{given}'. {suggest(given, PUBLISHED)}")
        return {"model": given}

    @model_validator(mode="after")
    def _has_its_weights(self) -> "EncoderChoice":
        if bool(self.encoder) == bool(self.model):
            raise ValueError("give either an encoder or a model")
        published = PUBLISHED[self.encoder] if self.encoder else Published("a model folder", "")
        if published.weights and not self.checkpoint:
            raise ValueError(f"{published.title} needs a checkpoint. Its authors publish {published.weights}")
        if self.checkpoint and not published.weights:
            raise ValueError(f"{published.title} takes no checkpoint")
        if len(self.checkpoint) > 1 and not self.takes_grey_matter:
            raise ValueError(f"{published.title} takes one checkpoint")
        return self

    @property
    def name(self) -> str:
        """For an entry that has no name of its own."""
        return self.model.resolve().name if self.model else str(self.encoder)

    @property
    def takes_grey_matter(self) -> bool:
        return self.encoder in ("anatcl-global", "anatcl-local")
