"""Makes each recipe's variants of each scan, without and with blur, and keeps their NGF."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import torch

import palettelab
from palettelab.augment.pipeline import Pipeline
from palettelab.augment.recipes import Recipe
from palettelab.augment.transforms.call import Call
from palettelab.data.check import CheckedCohort, Inspection
from palettelab.data.cohort import Cohort, Scan
from palettelab.data.volume import read, read_labels
from palettelab.files import UserError
from palettelab.files.atomic import staged_files
from palettelab.files.documents import read_json
from palettelab.files.progress import Progress
from palettelab.runs import run_key
from palettelab.texture.study.gallery import Strip, choose_scans
from palettelab.texture.variants import Source

VARIANT_COLUMNS = ("recipe", "blur", "subject", "contrast", "variant", "ngf", "seed", "scan")
_TASK = "Measuring variants"


@dataclass(frozen=True)
class MeasuredScan:
    """Paths are relative to the cohort. `labels_cropped` marks labels that `augment` would refuse."""

    subject: str
    contrast: str
    scan: str
    labels: str | None
    labels_cropped: bool
    digest: str
    first_seed: int
    roi_voxels: int
    chance: float


@dataclass
class Measurements:
    """`recipes` has the steps of both forms, by the recipe's name."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    scans: list[MeasuredScan] = field(default_factory=list)
    recipes: dict[str, dict[str, Any]] = field(default_factory=dict)
    gallery: list[Strip] = field(default_factory=list)


@dataclass(frozen=True)
class Protocol:
    """`pieces` is the folder that keeps what is measured, for a study that is run again after a stop."""

    recipes: Sequence[Recipe]
    variants: int
    seed: int
    device: torch.device
    pieces: Path

    def measure(self, checked: CheckedCohort, progress: Progress) -> Measurements:
        measured, shown = Measurements(), choose_scans(checked.inspections)
        done, total = count(1), len(checked.inspections) * len(self.recipes)
        progress(_TASK, 0)
        for found in checked.inspections:
            self._add_scan(
                measured,
                checked.cohort,
                found,
                found.scan in shown,
                lambda: progress(_TASK, next(done) / total),
            )
        order = {recipe.name: place for place, recipe in enumerate(self.recipes)}
        measured.rows.sort(key=lambda row: (order[row["recipe"]], row["blur"]))
        return measured

    def seeds(self, found: Inspection) -> range:
        """Keyed by the voxels, so a scan has draws of its own, whatever else the cohort holds."""
        first = int(run_key(seed=self.seed, voxels=found.image_digest), 16) % 2**31
        return range(first, first + self.variants)

    def _add_scan(
        self,
        measured: Measurements,
        cohort: Cohort,
        found: Inspection,
        show: bool,
        advance: Callable[[], None],
    ) -> None:
        scan, seeds = found.scan, self.seeds(found)
        source, cropped = self._open(scan)
        names = {"subject": scan.subject, "contrast": scan.contrast, "scan": cohort.file_name(scan.image)}
        strip = Strip(scan, source) if show else None
        for recipe in self.recipes:
            sharp, blurred = recipe.pipeline(blur=False), recipe.pipeline(blur=True)
            steps = {"no_blur": source.describe(sharp)["steps"], "blur": source.describe(blurred)["steps"]}
            measured.recipes[recipe.name] = steps
            without = with_blur = self._ngf(found, source, sharp)
            if steps["blur"] != steps["no_blur"]:
                with_blur = self._ngf(found, source, blurred)
            measured.rows += [
                {"recipe": recipe.name, "blur": blur, **names, "variant": at, "ngf": ngf, "seed": seeds[at]}
                for blur, values in ((False, without), (True, with_blur))
                for at, ngf in enumerate(values)
            ]
            if strip:
                ranked = sorted(seeds, key=lambda seed: without[seed - seeds.start] or 0)
                strip.add_as(recipe.name, *source.variants(sharp, [ranked[len(ranked) // 2]], True))
            advance()
        if strip:
            measured.gallery.append(strip)
        measured.scans.append(
            MeasuredScan(
                **names,
                labels=cohort.file_name(scan.labels) if scan.labels else None,
                labels_cropped=cropped,
                digest=found.image_digest,
                first_seed=seeds.start,
                roi_voxels=source.texture.roi_voxels,
                chance=source.texture.chance,
            )
        )

    def _ngf(self, found: Inspection, source: Source, pipeline: Pipeline) -> list[float | None]:
        seeds = self.seeds(found)
        key = run_key(
            scan=[found.image_digest, found.content_digest, found.spacing, found.affine],
            steps=source.describe(pipeline)["steps"],
            code=[step.code_digest for step in pipeline.steps if isinstance(step, Call)],
            seeds=list(seeds),
            made_by=[palettelab.__version__, self.device.type],
        )
        piece = self.pieces / found.image_digest[:12] / f"{key}.json"
        if not piece.is_file():
            values = [variant.ngf for variant in source.variants(pipeline, seeds, False)]
            with staged_files(piece.parent) as stage:
                (stage / piece.name).write_text(json.dumps({"ngf": values}), encoding="utf-8")
        return read_json(piece)["ngf"]

    def _open(self, scan: Scan) -> tuple[Source, bool]:
        """The scan as `augment` opens it, and whether its labels had to be cropped to it instead."""
        volume, labels = read(scan.image), read_labels(scan.labels) if scan.labels else None
        try:
            return Source(volume, labels, self.device), False
        except UserError:
            if labels is None:
                raise
        # A cohort's labels may reach further past a scan than `augment` allows.
        return Source(*scan.load(), self.device), True
