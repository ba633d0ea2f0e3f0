"""Draws the HTML report."""
