"""Follows a stream's scores: an adaptive threshold, lasting shifts, and incidents."""
