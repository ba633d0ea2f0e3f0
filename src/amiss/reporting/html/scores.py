"""Draw how the scores are spread, and how well they match labels."""

import numpy as np

from amiss._utils.formatting import percent
from amiss.reporting.evaluation import RATES, Evaluator
from amiss.reporting.html.figures import BLUE, GREY, RED, Chart, Section, axes, line, numbers
from amiss.reporting.html.findings import Findings

BINS = 40


def histogram(findings: Findings) -> Section:
    """Normal data's share of each bin is the fall of the p-value across it, whatever the calibration."""
    group, rate = next(iter(findings.groups.values())), findings.result.params.rate
    fair = group.rows[findings.excerpt.is_sampled(findings.positions[group.rows])]
    calibration, scores = group.detector.calibration, findings.result.verdicts.scores[fair if len(fair) else group.rows]
    low, threshold = min(calibration.threshold(0.999), scores.min()), calibration.threshold(rate)
    reach = max(calibration.threshold(min(rate, 0.005)) - low, 1e-3)
    high = low + (
        float(np.clip(scores.max() - low, 1.2 * reach, 2 * reach)) if reach > 1e-3 else max(scores.max() - low, reach)
    )
    edges = np.linspace(low, high, BINS + 1)
    middles, found = (
        numbers((edges[1:] + edges[:-1]) / 2),
        np.histogram(scores.clip(low, high), edges)[0] / len(scores),
    )
    normal = -np.diff(np.r_[1, calibration.p_values(edges[1:-1].copy()), 0])
    name = "normal, by the fitted χ²" if group.detector.method == "vmf" else "normal data"
    traces = [
        {
            "type": "bar",
            "x": middles,
            "y": numbers(found),
            "name": "this input",
            "marker": {"color": BLUE},
            "opacity": 0.7,
        },
        line(middles, normal, name, "black"),
        line([threshold] * 2, [0, max(found.max(), normal.max())], f"threshold at {percent(rate)}", RED, "dash"),
    ]
    layout = axes("score", "share", bargap=0.05)
    layout["yaxis"]["tickformat"] = ".0%"
    note = "Higher is stranger, and the last bar holds all that lie beyond it."
    note += " A stream moves its threshold a little as it goes." if findings.summary.schema.ordered else ""
    return Section("Scores against normal", note, [Chart(group.title, traces, layout, 260)])


def curves(found: Evaluator) -> Section:
    from sklearn.metrics import precision_recall_curve, roc_curve

    (abnormal, ranks, weights), charts = found.ranking(), []
    if abnormal.any() and not abnormal.all():
        false, true, _ = (each[_spread(len(each))] for each in roc_curve(abnormal, ranks))
        curve = precision_recall_curve(abnormal, ranks, sample_weight=weights)
        precision, recall = (each[_spread(len(each))] for each in curve[:2])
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
        charts.append(Chart("Does the rate hold?", traces, layout, 290))
    return Section("Against the labels", "\n".join(found.figures().describe()), charts, side_by_side=True)


def _spread(count: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, 800).astype(int))
