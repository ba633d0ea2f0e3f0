"""Turns scores into p-values, for every kind of data."""
