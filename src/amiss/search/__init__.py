"""Nearest neighbours for every kind: exact, by an inverted file for dense rows, and by postings for sparse ones."""
