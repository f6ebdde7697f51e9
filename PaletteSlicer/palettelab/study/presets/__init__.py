"""Published experiments as study files, written out for a user's cohort."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from palettelab.data.check import CheckedCohort, check_cohort
from palettelab.data.participants import Participants
from palettelab.data.targets import Regions
from palettelab.files import UserError, suggest
from palettelab.files.atomic import write_new
from palettelab.segment.design import budget_name
from palettelab.study.manifest import relative_to

PRESETS = (
    "rivals",
    "ladder",
    "ladder-auglab",
    "v000-v100",
    "fill-swap",
    "screening",
    "three-views",
    "adaptation",
)
MOST_GROUPS = 4  # values of a participants column that each get an arm


def write_preset(preset: str, cohort: Path, output: Path, **choices: Any) -> None:
    """`choices` are the keywords of `render_preset`."""
    _named(preset)  # before the cohort is read, which takes long
    checked, place = check_cohort(cohort).require_sound(), relative_to(output.parent, cohort)
    write_new(output, render_preset(preset, checked, place, **choices))


def render_preset(
    preset: str,
    checked: CheckedCohort,
    place: str,
    *,
    contrasts: Sequence[str] = (),
    budget: str | None = None,
    steps: int | None = None,
    regions: Regions | None = None,
    by: str | None = None,
    target: str | None = None,
) -> str:
    """`place` is the cohort's path, as the file is to give it."""
    name, cohort = _named(preset), checked.cohort.path
    trained = [checked.cases(one)[0].scan.contrast for one in contrasts or _usual_contrasts(name, checked)]
    targets = checked.cohort.targets(regions or (_nested(checked) if name == "three-views" else None))
    targets.require_in(checked.labels, cohort)
    subjects = [found.scan.subject for found in checked.labelled()]
    groups = sorted(set(Participants.of(cohort).column(by, subjects).values())) if by else []
    templates = Environment(
        loader=PackageLoader(__name__, ""),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    # JSON is YAML, and quotes whatever a name may hold.
    templates.filters["quoted"] = lambda value: json.dumps(value, ensure_ascii=False)
    return templates.get_template(f"{name}.yaml").render(
        cohort=place,
        contrasts=trained,
        is_ct=all(map(_is_ct, trained)),
        budget=budget and budget_name(budget, on_gpu=False),
        steps=steps,
        regions=targets.outside_in(),
        by=by,
        target=name == "adaptation" and _target(checked, trained, target),
        groups=groups if 1 < len(groups) <= MOST_GROUPS else [],
    )


def _named(preset: str) -> str:
    if (name := preset.strip().lower().replace("_", "-")) not in PRESETS:
        raise UserError(f"There is no preset '{preset}'. {suggest(preset, PRESETS)}")
    return name


def _target(checked: CheckedCohort, trained: Sequence[str], asked: str | None) -> str:
    others = sorted({found.scan.contrast for found in checked.labelled()} - set(trained))
    if not others:
        raise UserError(f"{checked.cohort.path}: judging an adaptation needs labels on another contrast.")
    return checked.cohort.contrast(asked) if asked else others[0]


def _is_ct(contrast: str) -> bool:
    return contrast.rpartition("_")[2].casefold() == "ct"


def _usual_contrasts(preset: str, checked: CheckedCohort) -> Sequence[str | None]:
    labelled = sorted({found.scan.contrast for found in checked.labelled()})
    if preset == "fill-swap":
        return labelled
    if preset == "three-views":
        others = sorted({scan.contrast for scan in checked.cohort.scans} - set(labelled))
        return ["+".join([*labelled, *others])]
    scans_of_ct = [contrast for contrast in labelled if _is_ct(contrast)]
    return scans_of_ct if preset == "screening" and scans_of_ct else [None]


def _nested(checked: CheckedCohort) -> Regions:
    """The cohort's own regions, or else the union of its labels and, if there are several, each of them."""
    names, labels = checked.cohort.label_names, checked.labels
    own = {names.get(label, f"label {label}"): (label,) for label in labels if len(labels) > 1}
    return checked.cohort.regions or {**own, "whole": tuple(labels)}
