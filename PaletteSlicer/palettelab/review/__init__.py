"""Worklists and verdicts. NumPy and SciPy only; images are read and written by the caller."""
