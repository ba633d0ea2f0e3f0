"""Detects odd embeddings, as directions: points on a sphere."""

from amiss.directions.distribution import VonMisesFisher

__all__ = ["VonMisesFisher"]
