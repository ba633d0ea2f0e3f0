from types import SimpleNamespace

import numpy as np
import pytest

from amiss.base import Scores, StreamParams
from amiss.calibration.conformal import Conformal
from amiss.streaming import envelope, incidents, threshold

MONTHLY = 1 / (30 * 86400)


def naive_follow(distances, points, rules):
    """The rules as the method's page states them, with lists for memory."""
    clusters, waiting, log_gain, results = [], [], 0.0, []
    baseline = score = None
    baseline_run = run = 0
    shifted = False

    def blend(now, last):
        return now if last is None else (now + min(last, 3 * now)) / 2

    def learn(point):
        nearest = min(clusters, key=lambda cluster: np.linalg.norm(cluster[0] - point), default=None)
        if nearest and np.linalg.norm(nearest[0] - point) <= rules.merge_radius:
            nearest[1] += 1
            nearest[0] = nearest[0] + (point - nearest[0]) / nearest[1]
        elif len(clusters) < 128:
            clusters.append([point, 1.0])
        else:
            min(clusters, key=lambda cluster: cluster[1])[:] = point, 1.0

    for distance, point in zip(distances, points, strict=True):
        baseline = blend(distance, baseline)
        baseline_run = min(30, baseline_run + 1) if baseline > 2 * rules.rare else max(0, baseline_run - 2)
        score = blend(min([distance, *(np.linalg.norm(centre - point) for centre, _ in clusters)]), score)
        gain = np.exp(log_gain)
        high = score > gain * rules.usual
        if score < 1.5 * gain * rules.usual:
            log_gain = max(-0.7, np.log(rules.median / rules.usual), log_gain + 0.02 * (high - rules.rate))
        run = min(30, run + 1) if high else max(0, run - 2)
        for cluster in clusters:
            cluster[1] *= 0.5 ** (1 / 2000)
        waiting.append((point, high))
        if len(waiting) > 30 and not (oldest := waiting.pop(0))[1]:
            learn(oldest[0])
        while run == 30 and waiting:
            learn(waiting.pop(0)[0])
        if shifted and baseline_run == 0:
            clusters, waiting = [], []
        shifted = baseline_run == 30 or (shifted and baseline_run > 0)
        results.append((score, score / gain))
    return np.array(results).T


def test_the_kernel_matches_a_naive_version(rng):
    stream_params = StreamParams(smooth=True, dimensions=4, merge_radius=0.4)
    calibration = Conformal.of(threshold.smoothed(np.linalg.norm(rng.normal(size=(2000, 4)), axis=1)))
    points = rng.normal(size=(900, 4))
    points[300:500] += 8
    points[700:710] += 8
    distances, memory = np.linalg.norm(points, axis=1), threshold.Memory.start(stream_params)
    found = threshold.follower(calibration, stream_params, 0.02, MONTHLY, False, memory)(
        Scores(distances, None, points)
    )[0]
    usual, rare, median = map(calibration.threshold, (0.02, 0.01, 0.5))
    rules = SimpleNamespace(usual=usual, rare=rare, median=median, rate=0.02, merge_radius=0.4)
    scores, steered = naive_follow(distances, points, rules)
    assert found[:, :2] == pytest.approx(np.c_[scores, calibration.p_values(steered.copy())])
    assert found[330:500, threshold.IS_SHIFTED].all()
    assert not found[502:, threshold.IS_SHIFTED].any()


def p_values(calibration, scores, frozen=False):
    follow = threshold.follower(
        calibration, StreamParams(), 0.01, MONTHLY, frozen, threshold.Memory.start(StreamParams())
    )
    return follow(Scores(scores, None))[0][:, threshold.P_VALUE]


def test_the_gain_steers_a_drifted_stream_back_to_the_rate(rng):
    calibration, later = Conformal.of(rng.gamma(20, size=5000)), 1.15 * rng.gamma(20, size=20_000)
    assert np.mean(p_values(calibration, later, frozen=True) <= 0.01) > 0.04
    assert np.mean(p_values(calibration, later) <= 0.01) == pytest.approx(0.01, abs=0.002)


def test_tied_scores_never_start_to_alarm():
    assert (p_values(Conformal.of(np.full(100, 2.0)), np.full(10_000, 2.0)) == 1).all()


def marks(*channels):
    """Each channel's rows are (.) usual, (o)ff a little, (P)lainly off, or (D)rifted. The joint score stays usual.

    Returns each row's incident as a letter for its slot, in capitals where it opens.
    """
    evidence = {".": (0, 0, incidents.USUAL), "o": (0.1, 0.1, incidents.OFF), "P": (2, 2, incidents.OFF)}
    evidence["D"] = 0, 0, incidents.DRIFTED
    memory, found = incidents.start(len(channels) + 1, np.empty(0)), ""
    rules = tuple(incidents.Rules.of(MONTHLY, 60, len(channels), 1))
    for row in zip(*channels, strict=True):
        alarm = bool({"o", "P"} & set(row))
        mark, slot, _ = incidents.mark(
            np.array([evidence[each] for each in (*row, ".")], float), alarm, True, memory, rules
        )
        found += {
            incidents.FINE: ".",
            incidents.LONE: "-",
            incidents.INSIDE: "abcd"[slot],
            incidents.OPENS: "ABCD"[slot],
        }[mark]
    return found


def test_one_plain_row_opens_an_incident_and_mild_ones_do_not():
    assert marks("ooo.P.o") == "---.A.a"


def test_an_incident_closes_after_thirty_quiet_rows():
    assert marks("P" + "." * 29 + "P") == "A" + "." * 29 + "a"
    assert marks("P" + "." * 30 + "P") == "A" + "." * 30 + "A"


def test_a_metric_that_follows_soon_joins_and_a_later_fault_is_another_incident():
    assert marks("P" * 10, "." * 5 + "P" * 5) == "A" + "a" * 9
    assert marks("D" * 60, "." * 50 + "PP" + "." * 8) == "A" + "a" * 49 + "Bb" + "a" * 8


def test_an_envelope_matches_a_naive_version(rng):
    series = np.abs(rng.normal(size=40_000))
    schedule = envelope.schedule_after(16, 2048)
    own = envelope.of_maxima(np.array([[10.0]]), 16)
    blocks, size, filled = [10.0, -np.inf], 16, 0
    for rows in series.reshape(-1, 8):
        most = 1.3 * own[0, envelope.BOUND]
        own[0, envelope.PENDING], schedule[envelope.PENDING_ROWS] = rows.max(), 8
        envelope.commit(own.ravel(), schedule, 2048)
        blocks[-1], filled = max(blocks[-1], min(rows.max(), most)), filled + 8
        if filled == size:
            assert own[0, envelope.BOUND] == sorted(blocks)[-min(5, 1 + len(blocks) * size // 1500)]
            if len(blocks) == 16:
                blocks, size = (
                    (list(np.reshape(blocks, (8, 2)).max(1)), 2 * size) if size < 2048 else (blocks[1:], size)
                )
            blocks, filled = [*blocks, -np.inf], 0
