"""Detects odd messages and log lines, as directions in the space of their terms."""
