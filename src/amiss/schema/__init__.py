"""Decides at `fit` what a table's columns mean, and converts later tables by that decision."""
