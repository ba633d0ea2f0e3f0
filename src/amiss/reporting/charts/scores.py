"""Draw how the scores are spread, and how well they match labels."""

from collections.abc import Callable

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.formatting import percent
from amiss.engine.faults.doubled import Doubled
from amiss.reporting.charts.figures import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    RED,
    Chart,
    Section,
    axes,
    dots,
    line,
    numbers,
    vertical_line,
)
from amiss.reporting.charts.findings import Findings
from amiss.reporting.evaluation import RATES, Evaluation, Evaluator

BINS = 25  # below the threshold
POINTS = 1200
RAREST = 1e-7


def histogram(findings: Findings) -> list[Section]:
    """The threshold is the edge of a bar, so that tied scores below it, as of repeated texts, stay on their side.

    Normal data's share of each bar is the fall of the p-value across it, whatever the calibration.
    """
    if (key := findings.worst_group) is None:
        return []
    result, rate, noun = findings.result, findings.summary.rate, findings.summary.schema.noun
    rows, model = result.batch.groups[key].rows, result.baselines.by_key[key]
    rows = fair if len(fair := rows[findings.excerpt.is_sampled(findings.positions[rows])]) else rows
    calibration = Doubled(model.detector.calibration) if model.is_taught else model.detector.calibration
    scores = result.verdicts.scores[rows]
    is_alarm = result.verdicts.p_values[rows] <= rate
    threshold = calibration.threshold(rate)
    reach = threshold - min(calibration.threshold(0.999), scores.min())
    width = (reach if reach > 1e-3 else max(scores.max() - threshold, 1e-3)) / BINS
    above = int(np.clip(np.ceil((scores.max() - threshold) / width), BINS // 5, BINS))
    steps = np.arange(-BINS if reach > 1e-3 else -1, above + 1)
    edges, first_alarm = threshold + width * steps, -int(steps[0])
    bars = np.searchsorted(edges, scores) - 1
    bars = np.where(is_alarm, bars.clip(first_alarm, len(edges) - 2), bars.clip(0, first_alarm - 1))
    middles, found = numbers(edges[1:] - width / 2), np.bincount(bars, minlength=len(edges) - 1) / len(scores)
    normal = -np.diff(np.r_[1, calibration.p_values(edges[1:-1] + 1e-6 * width), 0])
    sides = {("fine", BLUE): slice(first_alarm), ("alarm", RED): slice(first_alarm, None)}
    traces = [
        {"type": "bar", "x": middles[own], "y": numbers(found[own]), "width": 0.9 * width, "marker": {"color": colour}}
        | {"name": f"{name}: {percent(found[own].sum())}"}
        for (name, colour), own in sides.items()
    ]
    traces.append(line(middles, normal, "normal, by the fitted χ²" if model.method == "vmf" else "normal data", INK))
    layout = axes(
        "score: higher is stranger", f"share of {noun}s", barmode="overlay", shapes=[vertical_line(threshold)]
    )
    layout["yaxis"]["tickformat"], layout["xaxis"]["range"] = ".0%", [edges[0] - width / 2, edges[-1] + width / 2]
    note = f"The dashed line is the threshold at a rate of {percent(rate)}. The last bar also holds all higher scores."
    return [Section("Scores against normal", note, [Chart(findings.title_of(key), traces, layout, 280)])]


def rarities(rows: Ints, p_values: Floats, is_alarm: Bools, describe: Callable[[int], str]) -> Chart:
    """How rare each item is, against its row. `describe` takes an item's place in these arrays."""
    heights, (quiet, alarms) = -np.log10(p_values.clip(min=RAREST)), some_of(np.arange(len(rows)), p_values, is_alarm)
    unjudged, alarms = alarms[p_values[alarms] == 0], alarms[p_values[alarms] > 0]
    traces = [
        dots(rows[quiet].tolist(), heights[quiet], "fine", BLUE, size=5, hover=map(describe, quiet), opacity=0.5),
        dots(rows[alarms].tolist(), heights[alarms], "alarm", RED, "x", 8, map(describe, alarms)),
        dots(
            rows[unjudged].tolist(), np.zeros(len(unjudged)), "not judged", ORANGE, "square", 8, map(describe, unjudged)
        ),
    ]
    layout, powers = axes("row", "how rare in normal data"), range(round(-np.log10(RAREST)) + 1)
    ticks = ["usual", *(f"1 in {10**power:,}" for power in powers[1:-1]), "rarer"]
    layout["yaxis"] |= {"tickvals": list(powers), "ticktext": ticks}
    return Chart("", traces, layout, 380)


def some_of(rows: Ints, p_values: Floats, is_alarm: Bools) -> tuple[Ints, Ints]:
    """As many as a chart can show: of the quiet rows; and of the alarms, the strongest and others from all through."""
    quiet, alarms = rows[~is_alarm], rows[is_alarm]
    strongest = alarms[np.argsort(p_values[is_alarm], kind="stable")[: POINTS // 4]]
    return quiet[:: 1 + len(quiet) // POINTS], np.union1d(strongest, alarms[:: 1 + 4 * len(alarms) // POINTS])


def against_labels(found: Evaluator, figures: Evaluation) -> Section:
    """The ROC curve, precision against recall, and the false alarms at each of several rates."""
    from sklearn.metrics import precision_recall_curve, roc_curve

    (abnormal, ranks, weights), charts = found.ranking(), []
    if abnormal.any() and not abnormal.all():
        false, true, _ = (each[_evenly_spaced(len(each))] for each in roc_curve(abnormal, ranks))
        curve = precision_recall_curve(abnormal, ranks, sample_weight=weights)
        precision, recall = (each[_evenly_spaced(len(each))] for each in curve[:2])
        roc = [line(numbers(false), true, "the model"), line([0, 1], [0, 1], "chance", GREY, "dot")]
        gains = [
            line(numbers(recall), precision, "the model"),
            line([0, 1], [np.average(abnormal, weights=weights)] * 2, "chance", GREY, "dot"),
        ]
        charts += [
            Chart("ROC", roc, axes("share of normal that alarm", "share of abnormal caught"), 290),
            Chart(
                "Precision and recall", gains, axes("share of abnormal caught", "share of alarms that are right"), 290
            ),
        ]
    if not abnormal.all():
        observed = [100 * found.share(False, rate) for rate in RATES]
        asked, layout = [100 * rate for rate in RATES], axes("rate asked for", "false alarms observed")
        for axis in layout.values():
            axis |= {"type": "log", "ticksuffix": "%", "dtick": 1}
        traces = [line(asked, observed, "the model", mode="lines+markers"), line(asked, asked, "as asked", GREY, "dot")]
        note = "" if all(observed) else "Rates with no false alarm are not drawn."
        charts.append(Chart("Does the rate hold?", traces, layout, 290, note))
    return Section("Against the labels", "\n".join(figures.describe()), charts, side_by_side=True)


def _evenly_spaced(count: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, 800).astype(int))
