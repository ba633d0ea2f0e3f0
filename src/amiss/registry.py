"""Every kind of data, and every method for it. Each is imported on first use, since a run needs only one."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from amiss.schema.kinds import KINDS, METHODS, Kind, KindName, Method, MethodName

if TYPE_CHECKING:
    from amiss.detector import Detector

    DetectorClass = type[Detector[Any]]


def kind(name: KindName) -> Callable[[Callable[[], Kind]], None]:
    def register(load: Callable[[], Kind]) -> None:
        KINDS[name] = load

    return register


def method(kind_name: KindName, name: MethodName) -> Callable[[Method], None]:
    def register(load: Method) -> None:
        METHODS.setdefault(kind_name, {})[name] = load

    return register


@kind("metrics")
def _metrics() -> Kind:
    from amiss.metrics.kind import MetricsKind

    return MetricsKind()


@method("metrics", "birch")
def _metrics_birch(is_stream: bool) -> "DetectorClass":
    from amiss.metrics.birch import Birch
    from amiss.metrics.stream import MetricStream

    return MetricStream if is_stream else Birch


@method("metrics", "neighbors")
def _metrics_neighbors(is_stream: bool) -> "DetectorClass":
    from amiss.tables.neighbors import TableNeighbors

    return TableNeighbors


@method("metrics", "radius")
def _metrics_radius(is_stream: bool) -> "DetectorClass":
    from amiss.metrics.radius import Radius

    return Radius


@kind("log")
def _log() -> Kind:
    from amiss.logs.kind import LogKind

    return LogKind()


@method("log", "templates")
def _log_templates(is_stream: bool) -> "DetectorClass":
    from amiss.logs.templates import Templates

    return Templates


@kind("text")
def _text() -> Kind:
    from amiss.text.kind import TextKind

    return TextKind()


@method("text", "neighbors")
def _text_neighbors(is_stream: bool) -> "DetectorClass":
    from amiss.text.neighbors import TextNeighbors

    return TextNeighbors


@method("text", "mixture")
def _text_mixture(is_stream: bool) -> "DetectorClass":
    from amiss.text.centres import TextMixture

    return TextMixture


@method("text", "vmf")
def _text_vmf(is_stream: bool) -> "DetectorClass":
    from amiss.text.centres import TextVmf

    return TextVmf


@kind("vectors")
def _vectors() -> Kind:
    from amiss.directions.kind import VectorsKind

    return VectorsKind()


@method("vectors", "neighbors")
def _vectors_neighbors(is_stream: bool) -> "DetectorClass":
    from amiss.directions.neighbors import Neighbors

    return Neighbors


@method("vectors", "mixture")
def _vectors_mixture(is_stream: bool) -> "DetectorClass":
    from amiss.directions.mixture import Mixture

    return Mixture


@method("vectors", "vmf")
def _vectors_vmf(is_stream: bool) -> "DetectorClass":
    from amiss.directions.vmf import Vmf

    return Vmf


@kind("signal")
def _signal() -> Kind:
    from amiss.signals.kind import SignalKind

    return SignalKind()


@method("signal", "neighbors")
def _signal_neighbors(is_stream: bool) -> "DetectorClass":
    from amiss.signals.neighbors import SignalNeighbors

    return SignalNeighbors


@method("signal", "sst")
def _signal_sst(is_stream: bool) -> "DetectorClass":
    from amiss.signals.sst_detector import Sst

    return Sst


@method("signal", "cusum")
def _signal_cusum(is_stream: bool) -> "DetectorClass":
    from amiss.signals.cusum import Cusum

    return Cusum


@kind("graphs")
def _graphs() -> Kind:
    from amiss.graphs.kind import GraphsKind

    return GraphsKind()


@method("graphs", "residual")
def _graphs_residual(is_stream: bool) -> "DetectorClass":
    from amiss.graphs.residual import Residual

    return Residual


@method("graphs", "neighbors")
def _graphs_neighbors(is_stream: bool) -> "DetectorClass":
    from amiss.graphs.neighbors import GraphNeighbors

    return GraphNeighbors


@method("graphs", "kpca-svm")
def _graphs_kpca_svm(is_stream: bool) -> "DetectorClass":
    from amiss.graphs.kpca_svm import KpcaSvm

    return KpcaSvm
