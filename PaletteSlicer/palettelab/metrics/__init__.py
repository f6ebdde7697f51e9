"""Scores of a segmentation against its reference. NumPy and SciPy only."""

from palettelab.metrics.scores import HD95_DEFINITIONS, METRICS, Score, score

__all__ = ["HD95_DEFINITIONS", "METRICS", "Score", "score"]
