"""Learn what normal looks like from normal data, then say what is amiss, and why.

Everything is loaded on first use, so that importing the package, and `amiss --help`, cost nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from amiss.errors import AmissError

if TYPE_CHECKING:
    from amiss.graphs.batch import GraphBatch as GraphBatch
    from amiss.model.changes import changes as changes
    from amiss.model.data import read_graphs as read_graphs
    from amiss.model.fitting import fit as fit
    from amiss.model.model import Model as Model
    from amiss.model.model import evaluate as evaluate
    from amiss.model.model import load as load
    from amiss.model.scanning import scan as scan
    from amiss.pictures.report import report as report

__version__ = "0.1.0"

_HOMES = {
    "fit": "model.fitting",
    "scan": "model.scanning",
    "evaluate": "model.model",
    "changes": "model.changes",
    "read_graphs": "model.data",
    "GraphBatch": "graphs.batch",
    "report": "pictures.report",
    "Model": "model.model",
    "load": "model.model",
}
_PACKAGES = ("calibration", "dask", "directions", "graphs", "io", "metrics", "signals", "sklearn")

__all__ = ["AmissError", "GraphBatch", "Model", "changes", "evaluate", "fit", "load", "read_graphs", "report", "scan"]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"amiss.{_HOMES[name]}"), name)
    if name in _PACKAGES:
        return import_module(f"amiss.{name}")
    raise AttributeError(f"module 'amiss' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]
