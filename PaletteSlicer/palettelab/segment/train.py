"""From a cohort to a model folder."""

import logging
from pathlib import Path

from palettelab.augment.recipes import find_recipe
from palettelab.data.channels import require_order
from palettelab.data.check import check_cohort
from palettelab.data.targets import Regions
from palettelab.files import UserError
from palettelab.files.default_recipes import TRAINING_RECIPE
from palettelab.files.progress import Progress, silent
from palettelab.segment.design import Design, budget_name
from palettelab.segment.model import Model, load_model
from palettelab.segment.plan import Plan, make_plan
from palettelab.segment.training import Training
from palettelab.tensors.device import choose_device

log = logging.getLogger(__name__)
FINE_TUNING_RATE = 0.25  # of the learning rate that the model was trained with
_INHERITED = ("network", "planes", "deep_supervision", "normalisation")


def train(
    cohort: Path,
    output: Path,
    *,
    contrast: str | None = None,
    recipe: str = TRAINING_RECIPE,
    design: Design | None = None,
    minutes: float | None = None,
    regions: Regions | None = None,
    ignore: int | None = None,
    initial: Path | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> Model:
    """Train one model on every labelled scan of a contrast, or fine-tune the model in `initial` on them."""
    design = design or Design()
    if minutes is not None and (design.steps or design.epochs):
        raise UserError("Give the number of steps or the minutes, not both.")
    if initial and (fixed := [name for name in _INHERITED if name in design.model_fields_set]):
        raise UserError(f"{initial}: fine-tuning keeps this model's {fixed[0]}, so leave that option out.")
    augmentation = find_recipe(recipe)
    augmentation.pipeline(training=True)
    chosen = choose_device(device)
    card = load_model(initial, chosen).card if initial else None
    earlier = card.plan if card else None
    checked = check_cohort(cohort, ignore or (earlier.ignore if earlier else None)).require_sound()
    scans = checked.cases(contrast)
    targets = checked.cohort.targets(regions or (earlier.regions if earlier else None))
    targets.require_in(checked.labels, cohort)
    plan = make_plan(scans, targets, design.over(Design(budget=budget_name(None, chosen.type == "cuda"))))
    if card and earlier:
        name = scans[0].scan.contrast
        require_order(name.split("+") if plan.channels > 1 else [name], card.channels, initial)
        plan = _continued(earlier, plan, design)
    training = Training(scans, targets.names, plan, augmentation, seed, minutes=minutes, initial=initial)
    training.require_room(output)
    checked.log_warnings()
    log.info("Plan %s; %d scans of %s", plan.describe(), len(scans), scans[0].scan.contrast)
    if training.is_in(output):
        log.info("%s is already trained.", output)
    training.run(output, chosen, progress)
    return load_model(output, chosen)


def _continued(earlier: Plan, fresh: Plan, design: Design) -> Plan:
    """The earlier plan, for the new cohort's labels and the length and settings that were asked for."""
    asked = design.model_fields_set & set(Plan.model_fields) - {"budget"}
    names = {"labels", "pairs", "regions", "ignore", "steps", *asked}
    rate = fresh.learning_rate if design.optimiser else earlier.learning_rate
    changes = {name: getattr(fresh, name) for name in names}
    return earlier.model_copy(update={"learning_rate": FINE_TUNING_RATE * rate, **changes})
