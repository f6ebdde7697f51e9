"""The files of a texture study, and when they may be replaced."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import palettelab
from palettelab.augment.recipes import Recipe
from palettelab.data.check import CheckedCohort
from palettelab.files import UserError
from palettelab.files.documents import read_document, write_document
from palettelab.texture.study.protocol import Measurements, Protocol

MANIFEST, REPORT = "texture.json", "report.html"
VARIANTS, TESTS, REAL = "texture.csv", "paired_tests.csv", "real_contrasts.csv"
# An unfinished segmentation study has only this, and will write a report of the same name.
_STUDY_MANIFEST = "study.json"


def write_manifest(folder: Path, protocol: Protocol, measured: Measurements) -> None:
    content = {
        "palettelab": palettelab.__version__,
        "device": protocol.device.type,
        "seed": protocol.seed,
        "variants": protocol.variants,
        "recipes": measured.recipes,
        "scans": [asdict(scan) for scan in measured.scans],
    }
    write_document(folder / MANIFEST, "texture", content)


def require_replaceable(folder: Path, checked: CheckedCohort, recipes: Sequence[Recipe]) -> None:
    """An earlier texture study is replaced only by one with most of its scans and some of its recipes."""
    ours = (folder / MANIFEST).exists()
    for name in (_STUDY_MANIFEST, *(() if ours else (VARIANTS, TESTS, REAL, REPORT))):
        if (folder / name).exists():
            raise UserError(
                f"{folder / name}: exists and is not from a texture study. Choose another folder."
            )
    if not ours:
        return
    earlier = read_document(folder / MANIFEST, "texture")
    try:
        digests, names = {scan["digest"] for scan in earlier["scans"]}, set(earlier["recipes"])
    except (KeyError, TypeError):
        raise UserError(f"{folder / MANIFEST}: the file is damaged. Choose another folder.") from None
    if 2 * len(digests & {found.image_digest for found in checked.inspections}) <= len(digests):
        raise UserError(f"{folder}: holds a texture study of other scans. Choose a new folder.")
    if names.isdisjoint(recipe.name for recipe in recipes):
        raise UserError(f"{folder}: holds a texture study of other recipes. Choose a new folder.")
