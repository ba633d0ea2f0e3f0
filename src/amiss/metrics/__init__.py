"""Tables of metrics: BIRCH micro-clusters, and the two detectors built on them."""

from amiss.metrics.tree import CFTree

__all__ = ["CFTree"]
