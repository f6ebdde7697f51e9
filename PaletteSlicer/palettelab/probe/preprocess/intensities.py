"""N4 bias correction and WhiteStripe normalisation."""

import re

import numpy as np
import SimpleITK as sitk
from scipy import ndimage, signal

from palettelab.data.volume import Volume
from palettelab.files import UserError
from palettelab.probe.preprocess.registration import as_image

N4_STEP, N4_ITERATIONS = 6.0, [50, 50, 50]  # millimetres; for each level of the field's mesh
STRIPE = 0.05  # quantiles on either side of the white matter's peak


def background(scan: Volume) -> float:
    """The value that fills most of the scan's faces, as after masking, or else its lowest."""
    faces = np.concatenate([np.moveaxis(scan.array, axis, 0)[[0, -1]].ravel() for axis in range(3)])
    middle = np.median(faces)
    return float(middle if np.mean(faces == middle) > 0.5 else scan.array.min())


def head_mask(scan: Volume, floor: float) -> np.ndarray:
    """What clearly differs from the background."""
    heights = np.abs(scan.array - floor)
    sample = heights[::2, ::2, ::2]
    return heights > 0.15 * np.percentile(sample[sample >= sample.mean()], 95)


def corrected(scan: Volume, tissue: np.ndarray) -> np.ndarray:
    """The field is smooth, so it is fitted on every few voxels. Its mean over the tissue is 1."""
    if np.percentile(scan.array[tissue], 5) <= 0:
        raise UserError(f"{scan.name}: has negative tissue, so it is already normalised. Set n4: false.")
    whole = as_image(scan.array, scan.affine)
    sides = zip(scan.spacing, scan.array.shape, strict=True)
    factors = [max(1, min(round(N4_STEP / step), n // 8)) for step, n in sides]
    inside = as_image((tissue & (scan.array > 0)).view(np.uint8), scan.affine)
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetMaximumNumberOfIterations(N4_ITERATIONS)
    small = sitk.Shrink(whole, factors)
    n4.Execute(small, sitk.Shrink(inside, factors))
    field = sitk.Resample(n4.GetLogBiasFieldAsImage(small), whole, useNearestNeighborExtrapolator=True)
    logarithm = sitk.GetArrayFromImage(field).T
    return scan.array * np.exp(logarithm[tissue].mean() - logarithm)


def white_stripe(values: np.ndarray, contrast: str) -> tuple[float, float]:
    """The mean and SD of the brain's values around the white matter's peak (Shinohara et al. 2014).

    That is the histogram's tallest peak in T2w, FLAIR and PD, and otherwise its brightest.
    """
    counts, edges = np.histogram(values, 256, tuple(np.percentile(values, [1, 99.5])))
    density = np.pad(ndimage.gaussian_filter1d(counts.astype(float), 4), 1)
    peaks = signal.find_peaks(density, height=0.25 * density.max(), prominence=0.02 * density.max())[0]
    peak = density.argmax() if re.search("t2|flair|pd", contrast, re.I) else peaks[-1]
    share = np.mean(values < (edges[peak - 1] + edges[peak]) / 2)
    low, high = np.quantile(values, np.clip([share - STRIPE, share + STRIPE], 0, 1))
    stripe = values[(values >= low) & (values <= high)].astype(float)
    return float(stripe.mean()), float(stripe.std())
