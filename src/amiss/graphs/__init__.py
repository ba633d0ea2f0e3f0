"""Whole graphs: a batch of them, kernels between them, and the detectors built on those."""

from amiss.graphs.kernels import minmax_kernel, shortest_path_kernel, wl_features, wl_kernel
from amiss.graphs.random_walk import random_walk_kernel
from amiss.items.graphs import GraphBatch

__all__ = ["GraphBatch", "minmax_kernel", "random_walk_kernel", "shortest_path_kernel", "wl_features", "wl_kernel"]
