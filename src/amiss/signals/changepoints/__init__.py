"""Finds where a finished series changes its behaviour."""
