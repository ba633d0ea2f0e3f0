"""Fit, check and scan, for every kind of data: one detector for each group."""
