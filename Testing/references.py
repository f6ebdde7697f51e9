"""Independent answers, written plainly on SciPy and MONAI. The tests and the benchmark both use them."""

import numpy as np
import torch
from monai import metrics
from scipy import ndimage


def plain_ngf(source, variant):
    """The mean and the map."""
    cube = np.ones((3,) * source.ndim, bool)
    roi = ndimage.binary_erosion(source > 0.1 * np.percentile(source, 99), cube, iterations=3)
    scored = (source - source.mean()) / source.std()
    a, b = ([ndimage.sobel(image, axis) for axis in range(image.ndim)] for image in (scored, variant))
    agreement = sum(x * y for x, y in zip(a, b, strict=True)) ** 2
    values = agreement / ((sum(x * x for x in a) + 1e-10) * (sum(y * y for y in b) + 1e-10))
    return float(values[roi].mean(dtype=float)), values


def monai_scores(prediction, reference, spacing, labels):
    """Rows of Dice, HD95 and ASSD."""
    ours, theirs = (
        torch.from_numpy(np.stack([a == label for label in labels]))[None] for a in (prediction, reference)
    )
    options = {"include_background": True, "spacing": list(spacing)}
    columns = (
        metrics.compute_dice(ours, theirs),
        metrics.compute_hausdorff_distance(ours, theirs, percentile=95, **options),
        metrics.compute_average_surface_distance(ours, theirs, symmetric=True, **options),
    )
    return torch.cat(columns).T.numpy()
