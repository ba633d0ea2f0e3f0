"""Draw an outage: its suspects, and the graph of calls with the groups that were hit."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from amiss.alerting import calls as call_graph
from amiss.alerting.calls import Calls
from amiss.alerting.suspects import MAX_SUSPECTS
from amiss.reporting.charts.figures import (
    CHARACTER_WIDTH,
    GREY,
    LABEL_WIDTH,
    LINE_HEIGHT,
    ORANGE,
    RED,
    Chart,
    Section,
    dots,
    edges,
    lines_in,
    width_of,
    wrapped,
)
from amiss.reporting.summary import Summary
from amiss.schema.batch import Key, title_of

MAX_OUTAGES, MAX_NODES = 3, 60


def sections(summary: Summary, groups: Sequence[Key]) -> list[Section]:
    found = []
    for outage in summary.outages[:MAX_OUTAGES]:
        note = f"{summary.headline(outage)}. Other suspects: {'; '.join(outage.others())}."
        charts = graph(summary.calls, groups, [each.group for each in outage.suspects])
        found.append(Section(f"Outage {outage.number}", note, charts))
    return found


def graph(calls: Calls, groups: Sequence[Key], hit: Sequence[Key]) -> list[Chart]:
    """Callers stand left of their callees. `hit` has the likeliest suspect first. No chart, if no call is known."""
    if not (links := call_graph.among(calls, groups)):
        return []
    near = (end for link in links if not set(link).isdisjoint(hit[:MAX_NODES]) for end in link)
    nodes = list(dict.fromkeys([*hit, *near, *(end for link in links for end in link)]))[:MAX_NODES]
    links = [link for link in links if set(link) <= set(nodes)]
    depths, filled, places = _depths(nodes, links), Counter[int](), {}
    sizes = Counter(depths.values())
    for node in sorted(nodes):
        places[node] = depths[node], filled[depths[node]] - (sizes[depths[node]] - 1) / 2
        filled[depths[node]] += 1
    labels = {node: wrapped(title_of(node), LABEL_WIDTH) for node in nodes}
    labels |= {node: f"{labels[node]}<br>no. {rank}" for rank, node in enumerate(hit[:MAX_SUSPECTS], 1)}
    sorts = {
        ("first suspect", RED, "star", 22): hit[:1],
        ("hit", ORANGE, "diamond", 15): hit[1:MAX_NODES],
        ("fine", GREY, "circle", 11): [node for node in nodes if node not in hit],
    }
    traces = [
        dots([places[node][0] for node in own], [places[node][1] for node in own], *style)
        | {"mode": "markers+text", "text": [labels[node] for node in own], "textposition": "top center"}
        | {"hoverinfo": "text", "cliponaxis": False}
        for style, own in sorts.items()
        if own
    ]
    traces.insert(0, edges([(places[caller], places[callee]) for caller, callee in links], True, GREY))
    tallest = max(sizes.values())
    layout = {
        "xaxis": {"visible": False, "range": [-0.6, max(sizes) + 0.6]},
        "yaxis": {"visible": False, "range": [-tallest / 2, tallest / 2 + 0.4]},
    }
    height = (LINE_HEIGHT * max(map(lines_in, labels.values())) + 30) * (tallest + 0.4)
    column = CHARACTER_WIDTH * np.clip(max(width_of(title_of(node)) for node in nodes), len("no. 1"), LABEL_WIDTH)
    width = (column + 6) * (max(sizes) + 1.2)
    return [
        Chart(
            "Who calls whom",
            traces,
            layout,
            round(height) + 50,
            "The likeliest suspects are numbered.",
            min_width=round(width) + 30,
        )
    ]


def _depths(nodes: list[Key], links: list[tuple[Key, Key]]) -> dict[Key, int]:
    """The longest chain of callers above each. A cycle is broken at the group with the fewest callers left."""
    depths: dict[Key, int] = {}
    while waiting := [node for node in nodes if node not in depths]:
        unplaced = Counter(callee for caller, callee in links if caller not in depths)
        node = min(waiting, key=unplaced.__getitem__)
        depths[node] = 1 + max((depths[a] for a, b in links if b == node and a in depths), default=-1)
    return depths
