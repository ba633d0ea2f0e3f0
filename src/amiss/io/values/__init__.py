"""Parses the cells of a column: numbers, units, categories and times."""
