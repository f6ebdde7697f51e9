"""The files that whole jobs are timed on: public scans, and larger ones simulated from them.

Each function fills an empty folder. Scans and cohorts are listed in its `cohort.csv`.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
from inputs import DATA

import palettelab as pl
from palettelab.augment.resample import resize
from palettelab.files.tables import write_table

CT = "ct_samples/totalsegmentator/ct.nii.gz", "ct_samples/totalsegmentator/ct_labels.nii.gz"
THICK = "chaos_t2/*/imagesTr/*.nii.gz", "chaos_t2/*/labelsTr/*.nii.gz"
IXI = "ixi_t1/sub-*/anat/*.nii.gz", "ixi_t1/derivatives/labels/sub-*/anat/*.nii.gz"
CROPS = "msd_hippocampus/*/imagesTr/*.nii.gz", "msd_hippocampus/*/labelsTr/*.nii.gz"
Maker = Callable[[Path], None]


def _pairs(source: tuple[str, str]) -> list[tuple[Path, Path]]:
    images, labels = (sorted(DATA.glob(pattern)) for pattern in source)
    if not images:
        raise SystemExit(f"{DATA / source[0]} is missing. Name the public data in PALETTELAB_TEST_DATA.")
    return list(zip(images, labels, strict=True))


def _save(path: Path, array: np.ndarray, affine: np.ndarray) -> Path:
    path.parent.mkdir(exist_ok=True)
    nib.save(nib.Nifti1Image(array, affine), path)
    return path


def _list(folder: Path, scans: Iterable[tuple[object, str, Path, Path]]) -> None:
    """Beside the list go the predictions of a simulated tool: each label map, moved by a voxel or two."""
    columns = "subject", "contrast", "image", "labels"
    rows = [dict(zip(columns, map(str, scan), strict=True)) for scan in scans]
    write_table(folder / "cohort.csv", columns, rows)
    for row in rows:
        labels = pl.read(row["labels"])
        moved = np.roll(labels.array, (2, -1, 1), (0, 1, 2))
        _save(folder / "predictions" / f"{row['subject']}_{row['contrast']}.nii.gz", moved, labels.affine)


def _scan(folder: Path, source: tuple[str, str], shape: tuple[int, ...] | None = None) -> None:
    """The source's first scan or, with a shape, that scan enlarged and given noise."""
    scan, mask = map(pl.read, _pairs(source)[0])
    image, labels, affine = scan.array, mask.array, scan.affine
    if shape:
        sides = zip(image.shape, shape, strict=True)
        nearest = [((np.arange(new) + 0.5) * old / new).astype(int) for old, new in sides]
        affine, labels = affine @ np.diag([*np.divide(image.shape, shape), 1]), labels[np.ix_(*nearest)]
        image = resize(torch.tensor(image, dtype=torch.float32), shape).numpy().astype(np.int16)
        image += np.random.default_rng(0).integers(20, size=shape, dtype=np.int16) * (image != 0)
    files = _save(folder / "scan.nii.gz", image, affine), _save(folder / "labels.nii.gz", labels, affine)
    _save(folder / "variant.nii.gz", np.sqrt(np.abs(image), dtype=np.float32), affine)
    _list(folder, [(0, "A", *files)])


def _crops(folder: Path, subjects: int) -> None:
    """Each real crop is contrast A, and has a simulated contrast B."""
    scans = []
    for subject, (image, labels) in enumerate(_pairs(CROPS)[:subjects]):
        scan = pl.read(image)
        other = _save(folder / f"{subject}_B.nii.gz", np.sqrt(scan.array, dtype=np.float32), scan.affine)
        scans += [(subject, "A", image, labels), (subject, "B", other, labels)]
    _list(folder, scans)
    study = "cohort: cohort.csv\ntrain_contrast: A\narms: [baseline, palette]\nfolds: 2\nsteps: 2\n"
    (folder / "study.yaml").write_text(study, encoding="utf-8")


def _brains(folder: Path) -> None:
    _list(folder, [(subject, "A", *files) for subject, files in enumerate(_pairs(IXI)[:10])])


def _scores(folder: Path, subjects: int, labels: int) -> None:
    """Simulated, of three arms on two contrasts."""
    columns = "arm", "subject", "contrast", "label", "dice", "hd95", "assd", "train_contrast", "seed", "fold"
    rng, cells = np.random.default_rng(0), product("xyz", range(subjects), "AB", range(1, labels + 1))
    rows = [dict(zip(columns, (*cell, *rng.random(3).tolist(), "A", 0, 0), strict=True)) for cell in cells]
    write_table(folder / "scores.csv", columns, rows)


def _table(folder: Path, name: str) -> None:
    table = DATA / "feature_tables" / name
    settings = "targets: [sex]\nseeds: [0]\nfolds: 2\nfractions: [50%]\ntrees: 10\n"
    text = f"participants: '{table}'\nfeatures: {{volumes: '{table}'}}\n{settings}"
    (folder / "probe.yaml").write_text(text, encoding="utf-8")


SCANS: dict[str, Maker] = {
    "CT at 3 mm": partial(_scan, source=CT),
    "large CT": partial(_scan, source=CT, shape=(512, 512, 112)),
    "thick slices": partial(_scan, source=THICK),
    "148 labels at 1 mm": partial(_scan, source=IXI, shape=(180, 138, 134)),
    "2-D": partial(_scan, source=CT, shape=(1024, 1024, 1)),
}
COHORTS: dict[str, Maker] = {
    "40 crops": partial(_crops, subjects=20),
    "400 crops": partial(_crops, subjects=200),
}
BRAINS: dict[str, Maker] = {"10 brains": _brains}
SCORES: dict[str, Maker] = {
    "40 subjects, 2 labels": partial(_scores, subjects=40, labels=2),
    "400 subjects, 2 labels": partial(_scores, subjects=400, labels=2),
    "40 subjects, 150 labels": partial(_scores, subjects=40, labels=150),
}
TABLES: dict[str, Maker] = {"1,035 subjects": partial(_table, name="abide_freesurfer.csv")}
MAKERS = SCANS | COHORTS | BRAINS | SCORES | TABLES
