"""Volumes, cohorts and folds."""
