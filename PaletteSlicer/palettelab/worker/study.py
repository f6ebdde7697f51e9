"""The Study tab's questions. A study itself runs in a process of its own, `palettelab.cli.detached`.

A request names a study by its `file`, or else by the form's `choices`, which are `cohort` and the arguments
of `draft`. The studies' libraries are imported when first needed, so that a preview never waits for them.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

from palettelab.data.check import CheckedCohort, check_cohort
from palettelab.files.atomic import write_new
from palettelab.files.job import STUDY_FILE
from palettelab.worker.reporting import Message


@lru_cache(maxsize=1)
def _checked(cohort: str) -> CheckedCohort:
    """For its names alone: whatever then reads the draft checks the files again."""
    return check_cohort(Path(cohort))


def _study_file(request: Message) -> AbstractContextManager[Path]:
    from palettelab.study.draft import as_file, draft

    if "file" in request:
        return nullcontext(Path(request["file"]))
    choices = dict(request["choices"])
    if _checked(cohort := choices.pop("cohort")).errors:
        _checked.cache_clear()  # they may have been mended since
    return as_file(draft(_checked(cohort), **choices), Path(request["scratch"]))


def check(request: Message) -> Iterator[Message]:
    """The cohort's findings, and for each preset the arms that it offers and how many start ticked."""
    from palettelab.study.draft import offers
    from palettelab.texture.study.engine import DEFAULT_RECIPES

    _checked.cache_clear()
    checked = _checked(request["cohort"])
    presets = offers(checked)
    others = [name for name in presets["recipes"]["arms"] if name not in DEFAULT_RECIPES]
    presets["texture"] = {"arms": [*DEFAULT_RECIPES, *others], "ticked": len(DEFAULT_RECIPES)}
    labelled = sorted({scan.contrast for scan in checked.cohort.labelled})
    yield {"event": "done", **checked.summary(), "labelled": labelled, "presets": presets}


def estimate(request: Message) -> Iterator[Message]:
    import torch

    from palettelab.study.estimate import estimate_study

    with _study_file(request) as path:
        folder = Path(request["folder"] or path.parent)
        found = estimate_study(path, folder, device=request["device"], jobs=request["jobs"])
    torch.cuda.empty_cache()  # the study will want that memory
    yield {"event": "done", **asdict(found)}


def prepare(request: Message) -> Iterator[Message]:
    """Refuses what the job would refuse, before anything is written. Choices then become a study file."""
    from palettelab.study.engine import open_study
    from palettelab.tensors.device import uses_gpu
    from palettelab.texture.study.engine import open_texture_study

    folder, on_gpu = Path(request["folder"]), uses_gpu(request["device"])
    if texture := request.get("texture"):
        open_texture_study(Path(texture["cohort"]), folder, texture["recipes"], texture["contrasts"])
    else:
        with _study_file(request) as path:
            open_study(path, folder, on_gpu)
            text = path.read_text(encoding="utf-8-sig")
        if "choices" in request:
            write_new(folder / STUDY_FILE, text)
    yield {"event": "done"}


def export(request: Message) -> Iterator[Message]:
    from palettelab.study import draft
    from palettelab.study.engine import open_study

    with _study_file(request) as path:
        open_study(path, Path(request["target"]), on_gpu=True)
        draft.export(path, Path(request["target"]), request["cohort"])
    yield {"event": "done", "command": draft.COMMAND}


def results(request: Message) -> Iterator[Message]:
    from palettelab.report.export import opening
    from palettelab.study import summary
    from palettelab.texture.study import summary as texture

    folder = Path(request["folder"])
    summarise = texture.summarise if (folder / "texture.json").is_file() else summary.summarise
    # A study answers for itself, since `compare` may have turned its page to another reference.
    yield {"event": "done", **opening(folder / "report.html"), **summarise(folder, request["metric"])}


COMMANDS = {f"study_{command.__name__}": command for command in (check, estimate, prepare, export, results)}
