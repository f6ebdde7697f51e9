"""The models that a folder offers, read from its JSON files so that no backend is waited for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from palettelab.files import UserError, suggest
from palettelab.files.documents import read_document
from palettelab.files.tables import spelling


@dataclass(frozen=True)
class ModelChoice:
    """A model folder or, with an `arm`, that arm's models of every fold and seed in a study's results."""

    folder: Path
    trainContrast: str
    channels: tuple[str, ...]
    arm: str | None = None

    @property
    def name(self) -> str:
        return self.arm or self.folder.resolve().name

    def message(self) -> dict[str, Any]:
        """How a request to the backend names it."""
        return {"model": str(self.folder), "arm": self.arm, "trained_on": self.arm and self.trainContrast}

    def adaptation(self, scans: Path, folder: Path, contrast: str, device: str) -> dict[str, Any]:
        """The request that adapts it."""
        given = {"scans": str(scans), "folder": str(folder), "contrast": contrast, "device": device}
        return {"command": "adapt", **self.message(), **given}


def modelsIn(folder: Path) -> list[ModelChoice]:
    try:
        if (folder / "model.json").is_file():
            card = read_document(folder / "model.json", "model")
            return [_choice(folder, card["contrast"], card["plan"])]
        if (folder / "study.json").is_file():
            return _ofStudy(folder, read_document(folder / "study.json", "study"))
    except (LookupError, TypeError, AttributeError):
        raise UserError(_("{folder}: its JSON file is damaged.").format(folder=folder)) from None
    raise UserError(_("{folder}: this is neither a model nor a study's results.").format(folder=folder))


def matching(choices: list[ModelChoice], arm: str | None, trainContrast: str | None) -> list[ModelChoice]:
    """Those with this arm and training contrast, where given. There is at least one."""
    for wanted, field in ((arm, "name"), (trainContrast, "trainContrast")):
        if wanted:
            folder, names = choices[0].folder, [getattr(choice, field) for choice in choices]
            choices = [choice for choice in choices if spelling(getattr(choice, field)) == spelling(wanted)]
            if not choices:
                message = _("{folder}: has no models of '{name}'.").format(folder=folder, name=wanted)
                raise UserError(f"{message} {suggest(wanted, names)}")
    return choices


def _ofStudy(folder: Path, study: dict[str, Any]) -> list[ModelChoice]:
    if "plans" in study:  # the first format, with one training contrast
        names = dict.fromkeys(run["arm"] for run in study["runs"])
        return [_choice(folder, study["train_contrast"], study["plans"][0], name) for name in names]
    trained = {(run["arm"], run["train_contrast"]) for run in study["runs"] if run.get("model")}
    choices = [
        _choice(folder, arm["train_contrast"], arm["plans"][0], arm["name"])
        for arm in study["arms"]
        if (arm["name"], arm["train_contrast"]) in trained and not arm.get("outer_mask")
    ]
    if not choices:
        raise UserError(_("{folder}: this study has no models yet.").format(folder=folder))
    return choices


def _choice(folder: Path, contrast: str, plan: dict[str, Any], arm: str | None = None) -> ModelChoice:
    channels = contrast.split("+") if plan.get("channels", 1) > 1 else [contrast]
    return ModelChoice(folder, contrast, tuple(channels), arm)
