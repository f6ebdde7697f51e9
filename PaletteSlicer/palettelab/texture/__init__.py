"""Variants of a scan, and how much of its texture they keep."""
