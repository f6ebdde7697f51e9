"""From a model and unlabelled scans to a better model's folder."""

import logging
from pathlib import Path

from palettelab.adapt.adaptation import Adaptation
from palettelab.adapt.methods import DEFAULT, TEACHERS
from palettelab.adapt.scans import Unlabelled, without_labels
from palettelab.data.check import inspect_cohort
from palettelab.data.cohort import Cohort, Scan
from palettelab.files import UserError, suggest
from palettelab.files.documents import file_digest
from palettelab.files.progress import Progress, silent
from palettelab.files.tables import spelling
from palettelab.segment.inputs import cases_to_segment
from palettelab.segment.model import WEIGHTS, Model, ModelCard, load_model
from palettelab.tensors.device import choose_device

log = logging.getLogger(__name__)


def adapt(
    model: Path,
    scans: Path,
    output: Path,
    *,
    contrast: str | None = None,
    method: str = DEFAULT,
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> Model:
    """Adapt a model to the scans of one contrast in a cohort or a folder. No label file is opened."""
    methods = {spelling(name): name for name in TEACHERS}
    if spelling(method) not in methods:
        raise UserError(f"There is no method '{method}'. {suggest(method, TEACHERS)}")
    chosen = choose_device(device)
    card = load_model(model, chosen).card
    weights = file_digest(model / WEIGHTS)
    adaptation = Adaptation(
        model, weights, _target(scans, card, contrast), methods[spelling(method)], steps, seed
    )
    adaptation.require_room(output)
    if adaptation.is_in(output):
        log.info("%s is already adapted.", output)
    adaptation.run(output, chosen, progress)
    return load_model(output, chosen)


def _target(path: Path, card: ModelCard, contrast: str | None) -> list[Unlabelled]:
    asked = [] if contrast is None else contrast.split("+") if card.plan.channels > 1 else [contrast]
    cases = list(cases_to_segment([path], card, asked).values())
    if len(contrasts := sorted({case.contrast for case in cases})) > 1:
        raise UserError(f"{path}: name the contrast to adapt to, one of {', '.join(contrasts)}.")
    images = {
        image: Scan(case.subject, case.contrast, image, None)
        for case in cases
        for image in (case.image, *case.channels)
    }
    checked = inspect_cohort(Cohort(path, list(images.values())), needs_labels=False).require_sound()
    checked.log_warnings()
    return without_labels(cases, checked.inspections)
