"""The built-in approximation of TurboPrep: N4, rigid alignment, a brain mask and WhiteStripe."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from palettelab.data.volume import Volume
from palettelab.files import UserError
from palettelab.probe.preprocess.brain import Brain, read_brain
from palettelab.probe.preprocess.intensities import background, corrected, head_mask, white_stripe
from palettelab.probe.preprocess.registration import Registration, as_image
from palettelab.probe.preprocess.settings import Preprocessing
from palettelab.probe.preprocess.template import read_template

MASK_RIM = 2.0  # millimetres added to the template's mask, which would otherwise cut into the cortex


class BuiltIn:
    def __init__(self, settings: Preprocessing) -> None:
        self._settings = settings
        if settings.uses_template:
            self._template = read_template(settings.template, settings.template_mask)
            rim = round(MASK_RIM / min(self._template.image.spacing))
            self._generous = ndimage.binary_dilation(self._template.mask, iterations=max(1, rim))
            with _one_thread():
                self._registration = Registration(self._template)

    def __call__(self, image: Path, mask: Path | None, contrast: str) -> Brain:
        with _one_thread():
            return self._run(read_brain(image, mask), contrast)

    def _run(self, given: Brain, contrast: str) -> Brain:
        settings, scan, mask = self._settings, given.image, given.mask
        floor, fit = background(scan), 0.0
        if mask is not None:
            scan = replace(scan, array=np.where(mask, scan.array, floor))
        head = head_mask(scan, floor)
        if not head[::2, ::2, ::2].any():
            raise UserError(f"{scan.name}: shows next to nothing.")
        if settings.n4:
            scan = replace(scan, array=corrected(scan, head))
        if settings.uses_template:
            template = self._template.image
            affine, fit = self._registration.fit(scan, head)
            if settings.mask == "template":
                fitted = _moved(replace(template, array=self._generous), scan, np.linalg.inv(affine), 0)
                # In a scan that is already stripped, the fitted mask may reach past the brain.
                mask = (fitted > 0.5) & (given.image.array != floor)
            if settings.registration:
                rigid = self._registration.rigid(affine)
                if mask is not None:
                    mask = _moved(replace(scan, array=mask), template, rigid, 0) > 0.5
                scan = Volume(_moved(scan, template, rigid, floor), template.affine, scan.name)
        array = scan.array if mask is None else np.where(mask, scan.array, floor)
        if settings.whitestripe:
            values = array[head_mask(scan, floor) if mask is None else mask]
            mean, sd = white_stripe(values, contrast) if values.size else (0, 0)
            if not sd:
                raise UserError(
                    f"{scan.name}: has too few grey values for WhiteStripe. Set whitestripe: false."
                )
            array = (array - mean) / sd
        return Brain(replace(scan, array=array), mask, fit)


def _moved(volume: Volume, grid: Volume, matrix: np.ndarray, fill: float) -> np.ndarray:
    """The volume on the grid, linearly. `matrix` maps the grid's millimetres to the volume's."""
    source = as_image(volume.array.astype(np.float32, copy=False), np.eye(4))
    indices = np.linalg.solve(volume.affine, matrix @ grid.affine)
    transform = sitk.AffineTransform(indices[:3, :3].ravel().tolist(), indices[:3, 3].tolist())
    moved = sitk.Resample(source, grid.array.shape, transform, sitk.sitkLinear, defaultPixelValue=fill)
    return sitk.GetArrayFromImage(moved).T


@contextmanager
def _one_thread() -> Iterator[None]:
    """Threads would sum in an order of their own, and an optimiser follows the last digits."""
    before = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    try:
        yield
    finally:
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(before)
