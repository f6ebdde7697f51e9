"""Scores of a segmentation against its reference. NumPy and SciPy only."""

from palettelab.metrics.lesions import Lesions
from palettelab.metrics.regions import parse_regions
from palettelab.metrics.scores import METRICS, Score, score
from palettelab.metrics.surfaces import HD95_DEFINITIONS

__all__ = ["HD95_DEFINITIONS", "METRICS", "Lesions", "Score", "parse_regions", "score"]
