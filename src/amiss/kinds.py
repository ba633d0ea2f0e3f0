"""The table of kinds and their methods. A new method is one file, and one line here."""

from importlib import import_module
from typing import Any

from amiss._utils.formatting import suggestion
from amiss.base import Detector
from amiss.errors import AmissError

# The first method of a kind is its default. A class is imported only when it is used.
METHODS = {
    "metrics": {"birch": "amiss.metrics.birch:Birch", "radius": "amiss.metrics.radius:Radius"},
    "graphs": {
        "residual": "amiss.graphs.residual:Residual",
        "neighbors": "amiss.graphs.neighbors:GraphNeighbors",
        "kpca-svm": "amiss.graphs.kpca_svm:KpcaSvm",
    },
    "signal": {
        "neighbors": "amiss.signals.neighbors:SignalNeighbors",
        "sst": "amiss.signals.sst_detector:Sst",
        "cusum": "amiss.signals.cusum:Cusum",
    },
    "vectors": {
        "neighbors": "amiss.directions.neighbors:Neighbors",
        "mixture": "amiss.directions.mixture:Mixture",
        "vmf": "amiss.directions.vmf:Vmf",
    },
    "text": {
        "neighbors": "amiss.text.neighbors:TextNeighbors",
        "mixture": "amiss.text.centres:TextMixture",
        "vmf": "amiss.text.centres:TextVmf",
    },
}

WHEN_LARGE = {"vectors": "mixture", "graphs": "neighbors"}
NOUNS = {"metrics": "row", "vectors": "vector", "text": "text", "signal": "sample", "graphs": "graph"}


def check_kind(kind: str) -> None:
    if kind not in METHODS:
        raise AmissError(f"unknown kind {kind!r}; {suggestion(str(kind), METHODS)}")


def detector_class(kind: str, method: str | None = None) -> type[Detector[Any]]:
    """The class behind a method's name, or behind the kind's default."""
    check_kind(kind)
    methods = METHODS[kind]
    if method is not None and method not in methods:
        raise AmissError(f"{kind} has no method {method!r}; {suggestion(str(method), methods)}")
    module, name = methods[method or next(iter(methods))].split(":")
    found: type[Detector[Any]] = getattr(import_module(module), name)
    return found
