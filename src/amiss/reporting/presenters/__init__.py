"""How each kind is told of and drawn. The rest of `reporting` asks a `Presenter`, and only formats its answers.

Presenters import their charts when asked for one, since most runs draw nothing.
"""

from amiss.reporting.presenters.base import Presenter
from amiss.reporting.presenters.items import GraphPresenter, RowPresenter, TextPresenter, VectorPresenter
from amiss.reporting.presenters.logs import LogPresenter
from amiss.reporting.presenters.series import MetricPresenter, SignalPresenter
from amiss.schema.kinds import KindName
from amiss.schema.schema import Schema

OF_KINDS: dict[KindName, Presenter] = {
    "metrics": MetricPresenter(),
    "signal": SignalPresenter(),
    "log": LogPresenter(),
    "text": TextPresenter(),
    "vectors": VectorPresenter(),
    "graphs": GraphPresenter(),
}
OF_INDEPENDENT_ITEMS: dict[KindName, Presenter] = OF_KINDS | {"metrics": RowPresenter()}


def presenter_of(schema: Schema) -> Presenter:
    return (OF_KINDS if schema.ordered else OF_INDEPENDENT_ITEMS)[schema.kind.name]
