"""The networks that turn a scan into one row of features."""
