"""Draw an outage: its suspects, and the graph of calls with the groups that were hit."""

from collections import Counter
from collections.abc import Sequence

from amiss.causes import calls as call_graph
from amiss.causes.calls import Calls
from amiss.causes.outages import MAX_SUSPECTS
from amiss.reporting.html.figures import GREY, ORANGE, RED, Chart, Section, dots, literal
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
    labels = {node: title_of(node)[:30] for node in nodes}
    labels |= {node: f"{title_of(node)[:30]} (suspect {rank})" for rank, node in enumerate(hit[:MAX_SUSPECTS], 1)}
    sorts = {
        ("first suspect", RED, "star", 22): hit[:1],
        ("hit", ORANGE, "diamond", 15): hit[1:MAX_NODES],
        ("fine", GREY, "circle", 11): [node for node in nodes if node not in hit],
    }
    traces = [
        dots([places[node][0] for node in own], [places[node][1] for node in own], *style)
        | {"mode": "markers+text", "text": [literal(labels[node]) for node in own], "textposition": "top center"}
        | {"hoverinfo": "text", "cliponaxis": False}
        for style, own in sorts.items()
        if own
    ]
    arrow = {
        "axref": "x",
        "ayref": "y",
        "arrowhead": 2,
        "arrowcolor": GREY,
        "standoff": 12,
        "startstandoff": 10,
        "text": "",
    }
    arrows = [dict(zip(("ax", "ay", "x", "y"), (*places[a], *places[b]), strict=True)) | arrow for a, b in links]
    tallest = max(sizes.values())
    layout = {
        "xaxis": {"visible": False, "range": [-0.6, max(sizes) + 0.6]},
        "yaxis": {"visible": False, "range": [-tallest / 2, tallest / 2 + 0.2]},
        "annotations": arrows,
    }
    return [Chart("Who calls whom", traces, layout, 110 + 55 * tallest)]


def _depths(nodes: list[Key], links: list[tuple[Key, Key]]) -> dict[Key, int]:
    """The longest chain of callers above each. A cycle is broken at the group with the fewest callers left."""
    depths: dict[Key, int] = {}
    while waiting := [node for node in nodes if node not in depths]:
        unplaced = Counter(callee for caller, callee in links if caller not in depths)
        node = min(waiting, key=unplaced.__getitem__)
        depths[node] = 1 + max((depths[a] for a, b in links if b == node and a in depths), default=-1)
    return depths
