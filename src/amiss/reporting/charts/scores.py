"""Draw how the scores are spread, and how well they match labels."""

from collections.abc import Callable

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.formatting import percent
from amiss.reporting.charts.figures import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    RED,
    Chart,
    Section,
    Trace,
    axes,
    dots,
    line,
    numbers,
    vertical_line,
)
from amiss.reporting.charts.findings import Findings
from amiss.reporting.evaluation import RATES, Evaluation, Evaluator

BINS = 25  # below the threshold
MIN_BINS_ABOVE = 5  # above it, where there are at most `BINS` too
LEAST_REACH = 1e-3  # scores that lie closer below the threshold are as good as tied, and get one bar
POINTS = 1200  # about so many quiet items are drawn
CURVE_POINTS = 800  # of a curve against the labels
RAREST = 1e-7  # the p-value at the top of the axis
LABELLED_HEIGHT = 290  # pixels, of a chart against the labels


def histogram(findings: Findings) -> list[Section]:
    """Draw the scores of the worst group beside those of normal data.

    Normal data's share of each bar is the fall of the p-value across it, whatever the calibration.
    """
    key = findings.worst_group
    if key is None:
        return []
    result = findings.result
    rate = findings.summary.rate
    model = result.baselines.by_key[key]
    rows = result.batch.groups[key].rows
    sampled = rows[findings.excerpt.is_sampled(findings.positions[rows])]
    if len(sampled):  # the other rows were kept for being strange, and would skew it
        rows = sampled
    scores = result.verdicts.scores[rows]
    is_alarm = result.verdicts.p_values[rows] <= rate
    calibration = model.calibration
    threshold = calibration.threshold(rate)
    edges, width, first_alarm = _bar_edges(scores, threshold, calibration.threshold(0.999))

    bars = np.searchsorted(edges, scores) - 1
    bars = np.where(is_alarm, bars.clip(first_alarm, len(edges) - 2), bars.clip(0, first_alarm - 1))
    shares = np.bincount(bars, minlength=len(edges) - 1) / len(scores)
    just_above_edges = edges[1:-1] + 1e-6 * width
    normal_shares = -np.diff(np.r_[1, calibration.p_values(just_above_edges), 0])
    middles = numbers(edges[1:] - width / 2)

    traces: list[Trace] = [
        {
            "type": "bar",
            "x": middles[side],
            "y": numbers(shares[side]),
            "width": 0.9 * width,
            "marker": {"color": colour},
            "name": f"{name}: {percent(shares[side].sum())}",
        }
        for name, colour, side in (("fine", BLUE, slice(first_alarm)), ("alarm", RED, slice(first_alarm, None)))
    ]
    normal_name = "normal, by the fitted χ²" if model.method == "vmf" else "normal data"
    traces.append(line(middles, normal_shares, normal_name, INK))
    y_title = f"share of {findings.summary.schema.noun}s"
    layout = axes("score: higher is stranger", y_title, barmode="overlay", shapes=[vertical_line(threshold)])
    layout["yaxis"]["tickformat"] = ".0%"
    layout["xaxis"]["range"] = [edges[0] - width / 2, edges[-1] + width / 2]
    note = f"The dashed line is the threshold at a rate of {percent(rate)}. The last bar also holds all higher scores."
    return [Section("Scores against normal", note, [Chart(findings.title_of(key), traces, layout, 280)])]


def _bar_edges(scores: Floats, threshold: float, lowest_normal: float) -> tuple[Floats, float, int]:
    """Return the edges of a histogram's bars, their width, and how many lie below the threshold.

    The threshold is the edge of a bar, so that tied scores below it, as of repeated texts, stay on their side.
    """
    reach = threshold - min(lowest_normal, scores.min())
    excess = scores.max() - threshold
    if reach > LEAST_REACH:
        width = reach / BINS
        below = BINS
    else:
        width = max(excess, LEAST_REACH) / BINS
        below = 1
    above = int(np.clip(np.ceil(excess / width), MIN_BINS_ABOVE, BINS))
    return threshold + width * np.arange(-below, above + 1), width, below


def rarities(rows: Ints, p_values: Floats, is_alarm: Bools, describe: Callable[[int], str]) -> Chart:
    """Draw how rare each item is, against its row. `describe` takes an item's place in these arrays."""
    heights = -np.log10(p_values.clip(min=RAREST))
    quiet, alarms = some_of(np.arange(len(rows)), p_values, is_alarm)
    unjudged = alarms[p_values[alarms] == 0]
    alarms = alarms[p_values[alarms] > 0]
    on_the_floor = np.zeros(len(unjudged))
    traces = [
        dots(rows[quiet].tolist(), heights[quiet], "fine", BLUE, size=5, hover=map(describe, quiet), opacity=0.5),
        dots(rows[alarms].tolist(), heights[alarms], "alarm", RED, "x", 8, map(describe, alarms)),
        dots(rows[unjudged].tolist(), on_the_floor, "not judged", ORANGE, "square", 8, map(describe, unjudged)),
    ]
    powers = range(round(-np.log10(RAREST)) + 1)
    ticks = ["usual", *(f"1 in {10**power:,}" for power in powers[1:-1]), "rarer"]
    layout = axes("row", "how rare in normal data")
    layout["yaxis"] |= {"tickvals": list(powers), "ticktext": ticks}
    return Chart("", traces, layout, 380)


def some_of(rows: Ints, p_values: Floats, is_alarm: Bools) -> tuple[Ints, Ints]:
    """As many as a chart can show: of the quiet rows; and of the alarms, the strongest and others from all through."""
    quiet = rows[~is_alarm]
    alarms = rows[is_alarm]
    strongest = alarms[np.argsort(p_values[is_alarm], kind="stable")[: POINTS // 4]]
    evenly_spread = alarms[:: 1 + 4 * len(alarms) // POINTS]
    return quiet[:: 1 + len(quiet) // POINTS], np.union1d(strongest, evenly_spread)


def against_labels(evaluator: Evaluator, figures: Evaluation) -> Section:
    """Draw the ROC curve, precision against recall, and the false alarms at each of several rates."""
    is_abnormal, ranks, weights = evaluator.ranking()
    has_normal = not is_abnormal.all()
    charts = []
    if has_normal and is_abnormal.any():
        charts += [_roc(is_abnormal, ranks), _precision_and_recall(is_abnormal, ranks, weights)]
    if has_normal:
        charts.append(_false_alarms_by_rate(evaluator))
    return Section("Against the labels", "\n".join(figures.describe()), charts, side_by_side=True)


def _roc(is_abnormal: Bools, ranks: Ints) -> Chart:
    from sklearn.metrics import roc_curve  # slow to import

    false_alarms, caught, _ = roc_curve(is_abnormal, ranks)
    drawn = _evenly_spaced(len(caught))
    traces = [
        line(numbers(false_alarms[drawn]), caught[drawn], "the model"),
        line([0, 1], [0, 1], "chance", GREY, "dot"),
    ]
    return Chart("ROC", traces, axes("share of normal that alarm", "share of abnormal caught"), LABELLED_HEIGHT)


def _precision_and_recall(is_abnormal: Bools, ranks: Ints, weights: Ints) -> Chart:
    from sklearn.metrics import precision_recall_curve  # slow to import

    precision, recall, _ = precision_recall_curve(is_abnormal, ranks, sample_weight=weights)
    drawn = _evenly_spaced(len(recall))
    by_chance = np.average(is_abnormal, weights=weights)
    traces = [
        line(numbers(recall[drawn]), precision[drawn], "the model"),
        line([0, 1], [by_chance, by_chance], "chance", GREY, "dot"),
    ]
    layout = axes("share of abnormal caught", "share of alarms that are right")
    return Chart("Precision and recall", traces, layout, LABELLED_HEIGHT)


def _false_alarms_by_rate(evaluator: Evaluator) -> Chart:
    asked = [100 * rate for rate in RATES]
    observed = [100 * evaluator.share(False, rate) for rate in RATES]
    layout = axes("rate asked for", "false alarms observed")
    for axis in layout.values():
        axis |= {"type": "log", "ticksuffix": "%", "dtick": 1}
    traces = [line(asked, observed, "the model", mode="lines+markers"), line(asked, asked, "as asked", GREY, "dot")]
    note = "" if all(observed) else "Rates with no false alarm are not drawn."
    return Chart("Does the rate hold?", traces, layout, LABELLED_HEIGHT, note)


def _evenly_spaced(count: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, CURVE_POINTS).astype(int))
