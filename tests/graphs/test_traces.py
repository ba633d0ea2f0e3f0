"""Tables of traced calls: how they are recognised, and how a new call is named."""

import pandas as pd
import pytest

import amiss
from amiss.errors import AmissError

CHECKOUT = [("gateway", "auth"), ("gateway", "checkout"), ("checkout", "pay"), ("checkout", "db"), ("pay", "bank")]
SEARCH = [("gateway", "auth"), ("gateway", "search"), ("search", "index")]


def calls(traces, ends=("caller", "callee")):
    rows = [(f"t{number}", *edge) for number, edges in enumerate(traces) for edge in edges]
    return pd.DataFrame(rows, columns=["trace_id", *ends])


@pytest.fixture
def traces(rng):
    return [[CHECKOUT, SEARCH][rng.integers(2)] + [("auth", "db")] * rng.integers(2) for _ in range(200)]


@pytest.mark.parametrize(
    ("added", "cause", "edge"),
    [
        ([("auth", "evil")], "evil", "auth → evil"),
        ([("bank", "evil"), ("evil", "worse")], "evil", "bank → evil"),
        ([("gateway", "bank")], "gateway", "gateway → bank"),
    ],
)
def test_a_new_call_is_named(traces, added, cause, edge):
    [result] = amiss.fit(calls(traces), kind="graphs").check(calls([CHECKOUT + added])).to_dict("records")
    assert result["alarm"]
    assert cause in result["reason"].partition(";")[0]
    assert f"but without {edge} it is 100% like" in result["reason"]


def test_leaves_that_only_their_names_tell_apart_are_both_named(traces):
    model = amiss.fit(calls(traces, ("source", "target")), kind="graphs")
    [reason] = model.check(calls([[*CHECKOUT, ("pay", "evil")]], ("source", "target")))["reason"]
    assert "without any one of pay–bank, pay–evil it is 100% like" in reason


def test_a_missing_call_is_not_taken_for_an_extra_one(traces):
    [reason] = amiss.fit(calls(traces), kind="graphs").check(calls([CHECKOUT[1:]]))["reason"]
    assert "without" not in reason


@pytest.mark.parametrize(
    ("ends", "is_directed"),
    [
        (("parent_service", "service"), True),
        (("Parent Span ID", "Span ID"), True),
        (("parent_id", "span_id"), True),
        (("callerService", "calleeService"), True),
        (("src_host", "dst_host"), False),
        (("node_from", "node_to"), False),
    ],
)
def test_the_ends_may_be_named_for_what_they_are(ends, is_directed):
    graph = amiss.read_graphs(calls([[(None, "gateway"), *SEARCH]], ends))
    names = graph.nodes(0)[0]
    assert sorted((names[tail], names[head]) for tail, head in graph.arcs(0)) == SEARCH
    assert graph.shapes.is_directed == is_directed


def test_calls_that_are_read_as_metrics_get_a_hint(rng, traces, caplog):
    frame = calls(traces).assign(duration_ms=lambda frame: rng.lognormal(size=len(frame)))
    amiss.fit(frame, kind="metrics")
    amiss.fit(frame[["trace_id"]].assign(client_ms=frame["duration_ms"], server_ms=frame["duration_ms"] / 2))
    assert "--kind graphs" not in caplog.text
    amiss.fit(frame)
    assert "each trace_id as a graph of edges from caller to callee, give --kind graphs" in caplog.text


def test_edges_under_unknown_names_are_told_what_to_rename(traces):
    unknown = calls(traces, ("a", "b"))
    with pytest.raises(AmissError, match="edges, rename the columns of their ends to source and target"):
        amiss.fit(unknown, kind="graphs")
    with pytest.raises(AmissError, match="edges, rename the columns of their ends to source and target"):
        amiss.fit(calls(traces), kind="graphs").check(unknown)
    with pytest.raises(AmissError, match="edges, rename the column that tells the graphs apart to graph;"):
        amiss.fit(calls(traces).rename(columns={"trace_id": "job"}), kind="graphs")
    with pytest.raises(AmissError, match="edges, rename the column that tells the graphs apart to graph;"):
        amiss.fit(calls(traces), kind="graphs").check(calls(traces).drop(columns="trace_id"))
