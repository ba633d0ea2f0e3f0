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

MAX_OUTAGES = 3  # that get a section each
MAX_NODES = 60  # of a graph of calls
Call = tuple[Key, Key]  # the caller and the callee


def sections(summary: Summary, groups: Sequence[Key]) -> list[Section]:
    """Make a section for each of the worst outages."""
    made = []
    for outage in summary.outages[:MAX_OUTAGES]:
        note = f"{summary.headline(outage)}. Other suspects: {'; '.join(outage.others())}."
        charts = graph(summary.calls, groups, [suspect.group for suspect in outage.suspects])
        made.append(Section(f"Outage {outage.number}", note, charts))
    return made


def graph(calls: Calls, groups: Sequence[Key], hit: Sequence[Key]) -> list[Chart]:
    """Callers stand left of their callees. `hit` has the likeliest suspect first. No chart, if no call is known."""
    links = call_graph.among(calls, groups)
    if not links:
        return []
    neighbours = [node for link in links if not set(link).isdisjoint(hit[:MAX_NODES]) for node in link]
    everyone = [node for link in links for node in link]
    nodes = list(dict.fromkeys([*hit, *neighbours, *everyone]))[:MAX_NODES]
    links = [link for link in links if set(link) <= set(nodes)]

    # Each depth is a column of the chart, centred on 0.
    depths = _depths(nodes, links)
    column_sizes = Counter(depths.values())
    placed = Counter[int]()
    places = {}
    for node in sorted(nodes):
        depth = depths[node]
        places[node] = (depth, placed[depth] - (column_sizes[depth] - 1) / 2)
        placed[depth] += 1
    labels = {node: wrapped(title_of(node), LABEL_WIDTH) for node in nodes}
    for rank, node in enumerate(hit[:MAX_SUSPECTS], 1):
        labels[node] += f"<br>no. {rank}"

    traces = [edges([(places[caller], places[callee]) for caller, callee in links], True, GREY)]
    for members, name, colour, symbol, size in (
        (hit[:1], "first suspect", RED, "star", 22),
        (hit[1:MAX_NODES], "hit", ORANGE, "diamond", 15),
        ([node for node in nodes if node not in hit], "fine", GREY, "circle", 11),
    ):
        if members:
            x, y = zip(*(places[node] for node in members), strict=True)
            trace = dots(list(x), y, name, colour, symbol, size, hoverinfo="text", cliponaxis=False)
            texts = [labels[node] for node in members]
            traces.append(trace | {"mode": "markers+text", "text": texts, "textposition": "top center"})

    # Leave room for the labels: beside the outer columns, and above the top row.
    deepest = max(column_sizes)
    tallest = max(column_sizes.values())
    layout = {
        "xaxis": {"visible": False, "range": [-0.6, deepest + 0.6]},
        "yaxis": {"visible": False, "range": [-tallest / 2, tallest / 2 + 0.4]},
    }
    row_height = LINE_HEIGHT * max(map(lines_in, labels.values())) + 30
    widest_label = np.clip(max(width_of(title_of(node)) for node in nodes), len("no. 1"), LABEL_WIDTH)
    column_width = CHARACTER_WIDTH * widest_label + 6
    height = round(row_height * (tallest + 0.4)) + 50
    width = round(column_width * (deepest + 1.2)) + 30
    return [Chart("Who calls whom", traces, layout, height, "The likeliest suspects are numbered.", min_width=width)]


def _depths(nodes: list[Key], links: list[Call]) -> dict[Key, int]:
    """The longest chain of callers above each. A cycle is broken at the group with the fewest callers left."""
    depths: dict[Key, int] = {}
    waiting = list(nodes)
    while waiting:
        unplaced_callers = Counter(callee for caller, callee in links if caller not in depths)
        node = min(waiting, key=unplaced_callers.__getitem__)
        above = [depths[caller] for caller, callee in links if callee == node and caller in depths]
        depths[node] = 1 + max(above, default=-1)
        waiting.remove(node)
    return depths
