"""An affine fit of a template's brain to a scan, and the rigid part of it."""

from itertools import product

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from palettelab.data.volume import Volume
from palettelab.files import UserError
from palettelab.probe.preprocess.template import Template

COARSE, FINE = 8.0, 4.0  # millimetres
RIM = 6.0  # around the template's brain, which also counts, so that the brain's edge does
BELOW_CROWN = (60, 75, 90)  # where the brain's centre may be
PITCHES = (-20, 0, 20)  # degrees
SCALES = (0.5, 1.4)


def as_image(array: np.ndarray, affine: np.ndarray) -> sitk.Image:
    """ITK's world is taken as RAS here, which is harmless since no image of its own is read or written."""
    image, spacing = sitk.GetImageFromArray(array.T), np.linalg.norm(affine[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    image.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
    return image


def shrunk(image: sitk.Image, millimetres: float) -> sitk.Image:
    """Means of blocks of about that size."""
    sides = zip(image.GetSpacing(), image.GetSize(), strict=True)
    return sitk.BinShrink(image, [max(1, min(round(millimetres / step), n // 4)) for step, n in sides])


class Registration:
    """Every voxel of the template's brain is used, so nothing is drawn by chance."""

    def __init__(self, template: Template) -> None:
        self._centre = template.centre
        brain = as_image(template.image.array * template.mask, template.image.affine)
        mask = as_image(template.mask.astype(np.float32), template.image.affine)
        self._levels = {}
        for step in (COARSE, FINE):
            near = sitk.BinaryDilate(shrunk(mask, step) > 0.5, [round(RIM / step)] * 3)
            self._levels[step] = shrunk(brain, step), near

    def fit(self, scan: Volume, tissue: np.ndarray) -> tuple[np.ndarray, float]:
        """The affine from the template's millimetres to the scan's, and their mutual information.

        `tissue` is the scan's brain or head.
        """
        ceiling = np.percentile(scan.array[::2, ::2, ::2][tissue[::2, ::2, ::2]], 99)
        fine = shrunk(as_image(np.minimum(scan.array, ceiling), scan.affine), FINE / 2)
        coarse = sitk.SmoothingRecursiveGaussian(shrunk(fine, FINE), COARSE / 3)
        try:
            starts = sorted(self._starts(scan, tissue), key=lambda start: self._cost(start, coarse))
            rough = min((self._descend(one, COARSE, coarse) for one in starts[:2]), key=lambda fit: fit[0])[1]
            assert isinstance(rough, sitk.Similarity3DTransform)
            affine = sitk.AffineTransform(rough.GetMatrix(), rough.GetTranslation(), rough.GetCenter())
            cost = self._descend(affine, FINE, sitk.SmoothingRecursiveGaussian(fine, FINE / 3))[0]
        except RuntimeError:
            raise UserError(f"{scan.name}: could not be registered to the template.") from None
        matrix = np.eye(4)
        matrix[:3, :3] = np.reshape(affine.GetMatrix(), (3, 3))
        matrix[:3, 3] = affine.TransformPoint((0, 0, 0))
        scales = np.linalg.svd(matrix[:3, :3], compute_uv=False)
        if scales.min() < SCALES[0] or scales.max() > SCALES[1]:
            raise UserError(
                f"{scan.name}: the template does not fit it. Is it a whole brain, in millimetres?"
            )
        return matrix, -cost

    def rigid(self, affine: np.ndarray) -> np.ndarray:
        """The nearest rotation, with the brain's centre where the affine has it. A head keeps its size."""
        left, _, right = np.linalg.svd(affine[:3, :3])
        matrix = np.eye(4)
        matrix[:3, :3] = left @ right
        matrix[:3, 3] = (affine - matrix)[:3, :3] @ self._centre + affine[:3, 3]
        return matrix

    def _starts(self, scan: Volume, tissue: np.ndarray) -> list[sitk.Similarity3DTransform]:
        """From the crown, as a neck and shoulders pull the centre of mass away from the brain."""
        steps = [max(1, round(FINE / step)) for step in scan.spacing]
        solid = tissue[:: steps[0], :: steps[1], :: steps[2]]
        opened = ndimage.binary_opening(solid)
        points = (np.argwhere(opened if opened.any() else solid) * steps) @ scan.affine[:3, :3].T
        points += scan.affine[:3, 3]
        crown = np.percentile(points[:, 2], 99.9)
        x, y, _ = points[points[:, 2] > crown - 100].mean(0)
        starts = []
        for depth, pitch in product(BELOW_CROWN, PITCHES):
            shift = (np.array([x, y, crown - depth]) - self._centre).tolist()
            starts.append(
                sitk.Similarity3DTransform(0.9, (1, 0, 0), np.radians(pitch), shift, self._centre.tolist())
            )
        return starts

    def _method(self, start: sitk.Transform, step: float) -> sitk.ImageRegistrationMethod:
        method = sitk.ImageRegistrationMethod()
        method.SetMetricAsMattesMutualInformation(32)
        method.SetMetricFixedMask(self._levels[step][1])
        method.SetMetricUseFixedImageGradientFilter(False)
        method.SetMetricUseMovingImageGradientFilter(False)
        method.SetInterpolator(sitk.sitkLinear)
        method.SetInitialTransform(start, inPlace=True)
        return method

    def _cost(self, start: sitk.Transform, scan: sitk.Image) -> float:
        return self._method(start, COARSE).MetricEvaluate(self._levels[COARSE][0], scan)

    def _descend(self, start: sitk.Transform, step: float, scan: sitk.Image) -> tuple[float, sitk.Transform]:
        method = self._method(start, step)
        # With ITK's own relaxation of a half, the steps die out several millimetres short.
        method.SetOptimizerAsRegularStepGradientDescent(
            step / 2, step / 80, 200, relaxationFactor=0.9, gradientMagnitudeTolerance=1e-8
        )
        method.SetOptimizerScalesFromPhysicalShift()
        method.Execute(self._levels[step][0], scan)
        return method.GetMetricValue(), start
