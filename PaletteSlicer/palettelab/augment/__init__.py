"""Transforms, and the recipes that order them."""
