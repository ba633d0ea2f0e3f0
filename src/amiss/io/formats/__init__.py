"""Parses each file format into a table."""
