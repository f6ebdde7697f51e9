"""Adapts a trained model to unlabelled scans, without the scans that it was trained on."""

from palettelab.adapt.command import adapt

__all__ = ["adapt"]
