"""A simulated BIDS cohort of brains with lesions, from the MNI152 tissue maps that nilearn ships."""

import json
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from palettelab.data.cohort import Scan
from palettelab.data.volume import Volume, write
from palettelab.files import UserError
from palettelab.files.progress import Progress, silent
from palettelab.metrics.labelmaps import bounding_box

SPACING = 3.0
LABEL_NAMES = {1: "white matter", 2: "ventricles", 3: "lesion"}
# The brightness of grey matter, white matter, fluid in the sulci, fluid in the ventricles, and lesions.
CONTRASTS = {
    "T1w": (0.62, 0.95, 0.18, 0.18, 0.40),
    "T2w": (0.52, 0.33, 1.00, 1.00, 0.75),
    "FLAIR": (0.66, 0.48, 0.10, 0.10, 1.00),
}
_LABEL_OF_TISSUE = np.array([0, 1, 0, 2, 3], np.uint8)
_DESCRIPTION = {
    "Name": "Simulated brains with lesions",
    "BIDSVersion": "1.9.0",
    "Acknowledgements": "Simulated from the ICBM 152 2009 tissue maps (Fonov et al., McGill University).",
}


def simulate_cohort(folder: Path, subjects: int, progress: Progress = silent) -> list[Scan]:
    template = template_tissues(SPACING)
    derived = folder / "derivatives" / "labels"
    scans = []
    for number in range(1, subjects + 1):
        subject = f"sim{number:02}"
        images, labels = simulate_subject(template, np.random.default_rng(number))
        label_file = _save(derived, subject, "dseg", labels)
        scans += [
            Scan(subject, name, _save(folder, subject, name, image), label_file)
            for name, image in images.items()
        ]
        progress("Simulating a cohort", number / subjects)
    names = "".join(f"{label}\t{name}\n" for label, name in LABEL_NAMES.items())
    (derived / "dseg.tsv").write_text(f"index\tname\n{names}", encoding="utf-8")
    (folder / "dataset_description.json").write_text(json.dumps(_DESCRIPTION, indent=2), encoding="utf-8")
    return scans


def template_tissues(spacing: float) -> Volume:
    """The shares of grey matter, white matter, sulci and ventricles, as [4, *space]."""
    try:
        from nilearn import datasets
    except ImportError:
        raise UserError("The simulated cohort needs nilearn: pip install nilearn") from None

    maps = datasets.load_mni152_gm_template(), datasets.load_mni152_wm_template()
    grey, white = (image.get_fdata(dtype=np.float32) for image in maps)
    brain = ndimage.binary_fill_holes(
        ndimage.minimum_filter(ndimage.maximum_filter(grey + white > 0.4, 13), 11)
    )
    fluid = np.clip(1 - grey - white, 0, 1) * brain
    # The lateral ventricles are the pools of fluid that hold these two points, in MNI millimetres.
    pools, _ = ndimage.label(ndimage.minimum_filter(fluid, 3) > 0.7)
    points = np.linalg.solve(maps[0].affine, np.array([[-8, 0, 20, 1], [8, 0, 20, 1]]).T)[:3]
    ventricles = ndimage.maximum_filter(np.isin(pools, pools[tuple(points.round().astype(int))]), 7)
    tissues = np.stack([grey * brain, white * brain, fluid * ~ventricles, fluid * ventricles])
    box = bounding_box(ndimage.maximum_filter(brain, 13))
    assert box is not None
    step = round(spacing)
    coarse = ndimage.uniform_filter(tissues[(slice(None), *box)], (1, step, step, step))[
        :, ::step, ::step, ::step
    ]
    affine = maps[0].affine @ np.block(
        [[step * np.eye(3), np.array([[side.start] for side in box])], [0, 0, 0, 1]]
    )
    return Volume(np.clip(coarse, 0, 1), affine)


def simulate_subject(template: Volume, rng: np.random.Generator) -> tuple[dict[str, Volume], Volume]:
    tissues = _add_lesions(_deform(template.array, template.spacing[0], rng), template.spacing[0], rng)
    inside = tissues.sum(0) > 0.3
    labels = _LABEL_OF_TISSUE[tissues.argmax(0)] * inside
    images = {}
    for contrast, brightness in CONTRASTS.items():
        signal = np.tensordot(np.array(brightness) * rng.normal(1, 0.04, len(brightness)), tissues, 1)
        signal *= np.exp(
            0.06 * _smooth_field(signal.shape, 3, rng) + 0.03 * _smooth_field(signal.shape, 24, rng)
        )
        noisy = np.hypot(signal + rng.normal(0, 0.02, signal.shape), rng.normal(0, 0.02, signal.shape))
        images[contrast] = Volume((500 * noisy * inside).astype(np.int16), template.affine)
    return images, Volume(labels, template.affine)


def _deform(tissues: np.ndarray, spacing: float, rng: np.random.Generator) -> np.ndarray:
    """Another person's anatomy: a turn, a change of size and a smooth warp."""
    shape = tissues.shape[1:]
    centre = (np.array(shape) / 2).reshape(3, 1, 1, 1)
    matrix = Rotation.from_euler("xyz", rng.uniform(-6, 6, 3), degrees=True).as_matrix() * rng.uniform(
        1, 1.1, 3
    )
    warp = np.stack([2.5 / spacing * _smooth_field(shape, 7, rng) for _ in range(3)])
    positions = np.tensordot(matrix, np.indices(shape) - centre, 1) + centre + warp
    return np.stack([ndimage.map_coordinates(tissue, positions, order=1) for tissue in tissues])


def _add_lesions(tissues: np.ndarray, spacing: float, rng: np.random.Generator) -> np.ndarray:
    """Lumpy blobs that replace deep white matter."""
    white = tissues[1]
    deep = np.argwhere(ndimage.uniform_filter(white, round(10 / spacing)) > 0.9)
    voxels, lumps = np.indices(white.shape, sparse=True), 0.15 * _smooth_field(white.shape, 20, rng)
    lesions = np.zeros_like(white)
    for centre in rng.choice(deep, rng.integers(5, 10)):
        radii = rng.uniform(5, 11) * rng.uniform(0.8, 1.25, 3) / spacing
        distance = np.sqrt(
            sum(((axis - at) / radius) ** 2 for axis, at, radius in zip(voxels, centre, radii, strict=True))
        )
        lesions = np.maximum(lesions, np.clip(0.5 + 4 * (1 - distance + lumps), 0, 1))
    return np.stack([tissues[0], white * (1 - lesions), tissues[2], tissues[3], white * lesions])


def _smooth_field(shape: tuple[int, ...], nodes: int, rng: np.random.Generator) -> np.ndarray:
    """Standard normal values on a coarse grid, spread over `shape` by Gaussian weights."""
    field = rng.standard_normal((nodes,) * 3)
    for length in shape:
        weights = np.exp(-((np.linspace(0, nodes - 1, length) - np.arange(nodes)[:, None]) ** 2))
        field = np.tensordot(field, weights / np.linalg.norm(weights, axis=0), (0, 0))
    return field


def _save(root: Path, subject: str, suffix: str, volume: Volume) -> Path:
    path = root / f"sub-{subject}" / "anat" / f"sub-{subject}_{suffix}.nii.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    write(path, volume)
    return path
