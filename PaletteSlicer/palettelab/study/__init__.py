"""Cross-validated studies: their runs, scores and report."""
