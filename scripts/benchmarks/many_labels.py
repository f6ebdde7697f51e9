"""The methods that use labels, with 150 of them beside 2 on the same voxels."""

import numpy as np
import torch
from inputs import batches
from scipy.spatial import KDTree
from timing import milliseconds, print_header, print_row
from torch import Tensor

import palettelab as pl

RECIPES = ("palette", "noise-fill", "auglab", "synthseg", "synthseg-em", "srcsm")
MANY = 150
PATIENCE = 2.0


def parcels(image: Tensor) -> Tensor:
    """All tissue, cut into compact parcels as an atlas cuts a brain."""
    voxels = image.nonzero().cpu().numpy()
    seeds = np.random.default_rng(0).choice(voxels, MANY)
    labels = torch.zeros_like(image, dtype=torch.int16)
    labels[image != 0] = torch.from_numpy(1 + KDTree(seeds).query(voxels, workers=-1)[1]).to(labels)
    return labels


def race_label_counts(image: Tensor, draws: int) -> None:
    many = parcels(image)
    middle = (torch.arange(len(image), device=image.device) >= len(image) // 2)[:, None, None]
    two = (many > 0) * (1 + middle).to(many)
    sizes = list(zip(batches(image, two), batches(image, many), strict=True))
    columns = ("2 labels", f"{MANY} labels", "Ratio")
    print_header("Recipe", *(f"{column}, {pair[0].title}" for pair in sizes for column in columns))
    for name in RECIPES:
        recipe, cells = pl.recipe(name), []
        for pair in sizes:
            few, lots = milliseconds([batch.through(recipe) for batch in pair], draws, PATIENCE)
            cells += [f"{few:.0f} ms", f"{lots:.0f} ms", f"{lots / few:.2f}×"]
        print_row(name, *cells)
