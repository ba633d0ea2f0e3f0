"""Turns any input into tables, and writes results."""
