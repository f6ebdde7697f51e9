"""The scan that is timed, whole and as two patches, and the folder of public scans."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from timing import Work
from torch import Tensor

from palettelab.augment.pipeline import Pipeline
from palettelab.augment.resample import resize
from palettelab.demo.simulate import simulate_subject, template_tissues

DATA = Path(os.environ.get("PALETTELAB_TEST_DATA", Path(__file__).parents[3] / "shared/data")).resolve()
HEAD = (182, 218, 182)
PATCH = 128


@dataclass(frozen=True)
class Batch:
    title: str
    images: Tensor
    labels: Tensor
    spacing: tuple[float, ...] = (1.0, 1.0, 1.0)

    def through(self, recipe: Pipeline) -> Work:
        return lambda seed: recipe(self.images, self.labels, seed=seed, spacing=self.spacing)


def simulated_head() -> tuple[np.ndarray, np.ndarray]:
    """The demo's brain and three labels, enlarged to fill a 1 mm grid as a head with its scalp does."""
    rng = np.random.default_rng(0)
    images, labels = simulate_subject(template_tissues(2), rng)
    [box] = ndimage.find_objects(np.sign(images["T1w"].array))
    image = resize(torch.tensor(images["T1w"].array[box], dtype=torch.float32), HEAD).numpy()
    image += 8 * rng.standard_normal(HEAD, np.float32) * (image > 0)
    return image, ndimage.zoom(labels.array[box], np.divide(HEAD, labels.array[box].shape), order=0)


def batches(image: Tensor, labels: Tensor) -> tuple[Batch, Batch]:
    corners = [[max(0, int((length - PATCH) * place)) for length in image.shape] for place in (0.3, 0.7)]
    boxes = [tuple(slice(start, start + PATCH) for start in corner) for corner in corners]
    images, maps = (torch.stack([volume[box] for box in boxes])[:, None] for volume in (image, labels))
    whole = Batch("whole volume", image[None, None], labels[None, None])
    return whole, Batch(f"two {PATCH}³ patches", images, maps)
