"""Paired statistics, with the subject as the unit."""
