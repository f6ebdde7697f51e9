"""Study files from a form's choices, and a study's folder for a cluster."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from palettelab.augment.built_in import BUILT_IN
from palettelab.augment.recipes import RECIPES, Recipe, find_recipe
from palettelab.data.check import CheckedCohort
from palettelab.data.config import read_config, validate
from palettelab.files import UserError
from palettelab.files.atomic import is_vacant, staged_files
from palettelab.files.default_recipes import TRAINING_RECIPE
from palettelab.files.job import STUDY_FILE
from palettelab.study.config import SELECTED, Study
from palettelab.study.presets import PRESETS, render_preset

OWN = "recipes"
"""In place of a preset: the user's own choice of recipes."""
OFFERED = list(dict.fromkeys(["baseline", "palette", TRAINING_RECIPE, *BUILT_IN]))
COMMAND = f"palettelab study {STUDY_FILE} -o . --site site.yaml"
SITE = """\
# What your Slurm cluster needs to be told. Edit it, then run this in this folder, on a login node:
#     {command}
# That needs palettelab with its `slurm` extra, and the cohort where study.yaml says.
# When `palettelab status .` says that all is done, copy the folder back and open it in Slicer.

# account: my-lab
# partition: gpu
gpus: 1        # 0 trains on the CPU
cpus: 4
memory: 32G
time: 4h       # a longer run is requeued, and carries on
# setup:
#   - module load cuda
#   - source ~/envs/palettelab/bin/activate
"""


def preset_content(preset: str, checked: CheckedCohort, contrast: str, steps: int = 0) -> dict[str, Any]:
    """The study that `palettelab init` writes, as plain data. Without a contrast, the preset's own choice."""
    cohort = checked.cohort.path.absolute().as_posix()
    if preset == OWN:
        trained = checked.cases(contrast or None)[0].scan.contrast
        return {"cohort": cohort, "train_contrast": trained, "arms": {}} | ({"steps": steps} if steps else {})
    text = render_preset(preset, checked, cohort, contrasts=[contrast] if contrast else [], steps=steps)
    return _plain(validate(yaml.load(text, yaml.BaseLoader), Study, Path(preset)))


def offers(checked: CheckedCohort) -> dict[str, dict[str, Any]]:
    """For each preset that suits the cohort, its arms and how many of the first are chosen at the outset."""
    found: dict[str, dict[str, Any]] = {OWN: {"arms": OFFERED, "ticked": 2}}
    for preset in () if checked.errors else PRESETS:
        with suppress(UserError):
            arms = list(preset_content(preset, checked, checked.labelled()[0].scan.contrast)["arms"])
            found[preset] = {"arms": arms, "ticked": len(arms)}
    return found


def draft(
    checked: CheckedCohort,
    preset: str = OWN,
    contrast: str = "",
    arms: Sequence[str] = (),
    budget: str = "",
    steps: int = 0,
    folds: int = 0,
    seeds: int = 0,
) -> str:
    """A study file's text. `arms` are the preset's or recipes, and what is empty or 0 follows the preset."""
    content = preset_content(preset, checked.require_sound(), contrast, steps)
    known, chosen = content["arms"], dict[str, dict[str, Any]]()
    for arm in arms or known or OFFERED[:2]:
        recipe = None if arm in known else find_recipe(arm)
        if (name := recipe.name if recipe else arm) in chosen:
            raise UserError(f"{arm}: another arm is also named '{name}'. Rename the recipe.")
        chosen[name] = {"recipe": _recipe(recipe)} if recipe else known[arm]
    for name, settings in chosen.items():
        for needed in filter(None, map(settings.get, ("against", "outer_mask"))):
            if needed not in chosen:
                raise UserError(f"The arm '{name}' needs the arm '{needed}' as well.")
    ladders = {name: [a for a in rungs if a in chosen] for name, rungs in content.pop("ladders", {}).items()}
    changes = {
        "arms": chosen,
        "ladders": {name: rungs for name, rungs in ladders.items() if rungs[1:]},
        "screen": [arm for arm in content.pop("screen", []) if arm in chosen],
        "budget": budget,
        "folds": folds,
        "seeds": list(range(seeds)),
    }
    for settings in chosen.values() if seeds else ():
        if "seeds" in settings:
            settings["seeds"] = [seed for seed in settings["seeds"] if seed < seeds]
    return _text(content | {name: value for name, value in changes.items() if value})


def export(path: Path, target: Path, cohort: str) -> None:
    """`cohort` is its place on the cluster. The study's other cohorts and tables are expected beside it."""
    if not is_vacant(target):
        raise UserError(f"{target}: already holds files. Choose an empty or new folder.")
    study = read_config(path.absolute(), Study)
    content, there = _plain(study), cohort.strip().rstrip("/")
    if not there:
        raise UserError("Say where the cohort is on the cluster.")

    def moved(file: Path) -> str:
        file, home = file.resolve(), study.cohort.resolve()
        if file.is_relative_to(home):
            return "/".join([there, *file.relative_to(home).parts])
        return "".join([*there.rpartition("/")[:2], file.name])

    content["cohort"] = there
    if study.participants:
        content["participants"] = moved(study.participants)
    if study.splits:
        content["splits"] = moved(study.splits)
    for test, settings in zip(study.test, content.get("test", []), strict=True):
        if test.cohort:
            settings["cohort"] = moved(test.cohort)
    with staged_files(target) as stage:
        (stage / STUDY_FILE).write_bytes(_text(content).encode())
        (stage / "site.yaml").write_bytes(SITE.format(command=COMMAND).encode())


@contextmanager
def as_file(text: str, scratch: Path) -> Iterator[Path]:
    """A draft as a file in a scratch folder. The user never sees that file, so no message names it."""
    (path := scratch / STUDY_FILE).write_bytes(text.encode())
    try:
        yield path
    except UserError as error:
        raise UserError(str(error).replace(f"{path}: ", "")) from None


def _plain(study: Study) -> dict[str, Any]:
    """What the file set, with a recipe in each arm, and those from files written out."""
    content = study.model_dump(mode="json", exclude_unset=True, exclude={"recipe"})
    for name, arm in study.arms.items():
        assert arm.recipe is not None
        content["arms"][name]["recipe"] = _recipe(arm.recipe)
    return {"cohort": study.cohort.as_posix()} | {k: v for k, v in content.items() if k != "cohort"}


def _recipe(recipe: Recipe) -> object:
    is_built_in = all(part in RECIPES for part in recipe.name.split("+"))
    if recipe == Recipe(name=SELECTED) or (is_built_in and find_recipe(recipe.name) == recipe):
        return recipe.name
    return recipe.model_dump(mode="json")


def _text(content: dict[str, Any]) -> str:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)
