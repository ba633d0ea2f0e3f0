from types import SimpleNamespace

import numpy as np
import pytest

from amiss.alerting.policy import INSIDE, PolicyState
from amiss.core.calibration.conformal import Conformal
from amiss.detector import Scores, StreamParams
from amiss.engine.follower import Follower, FollowerState, smoothed
from amiss.engine.params import CheckParams


def followed(calibration, stream, scored, **params):
    states = FollowerState.start(stream.dimensions), PolicyState.start()
    return Follower(calibration, stream, CheckParams(**params), *states)(scored)[0]


def naive_follow(distances, points, lifts, rules):
    """The rules as the method's page states them, with lists for memory. An incident `lifts` some scores."""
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

    for distance, point, lift in zip(distances, points, lifts, strict=True):
        baseline = blend(distance, baseline)
        baseline_run = min(30, baseline_run + 1) if baseline > 2 * rules.rare else max(0, baseline_run - 2)
        score = blend(min([distance, *(np.linalg.norm(centre - point) for centre, _ in clusters)]), score)
        gain = np.exp(log_gain)
        lifted = max(score, lift)
        high = lifted > gain * rules.usual
        if lifted < 1.5 * gain * rules.usual:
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
        results.append((lifted, lifted / gain))
    return np.array(results).T


def test_the_kernel_matches_a_naive_version(rng):
    stream_params = StreamParams(smooth=True, dimensions=4, merge_radius=0.4)
    calibration = Conformal.of(smoothed(np.linalg.norm(rng.normal(size=(2000, 4)), axis=1)))
    points = rng.normal(size=(900, 4))
    points[300:500] += 8
    points[700:710] += 8
    distances = np.linalg.norm(points, axis=1)
    found = followed(calibration, stream_params, Scores(distances, None, points), rate=0.02)
    usual, rare, median = map(calibration.threshold, (0.02, 0.01, 0.5))
    rules = SimpleNamespace(usual=usual, rare=rare, median=median, rate=0.02, merge_radius=0.4)
    lifts = np.where(found["mark"] >= INSIDE, found["score"], 0)
    scores, steered = naive_follow(distances, points, lifts, rules)
    assert (lifts == 0).mean() > 0.7
    assert found["score"] == pytest.approx(scores)
    assert found["p_value"] == pytest.approx(calibration.p_values(steered.copy()))
    assert found["is_shifted"][330:500].all()
    assert not found["is_shifted"][502:].any()


def p_values(calibration, scores, frozen=False):
    return followed(calibration, StreamParams(), Scores(scores, None), frozen=frozen)["p_value"]


def test_the_gain_steers_a_drifted_stream_back_to_the_rate(rng):
    calibration, later = Conformal.of(rng.gamma(20, size=5000)), 1.15 * rng.gamma(20, size=20_000)
    assert np.mean(p_values(calibration, later, frozen=True) <= 0.01) > 0.04
    assert np.mean(p_values(calibration, later) <= 0.01) == pytest.approx(0.01, abs=0.002)


def test_tied_scores_never_start_to_alarm():
    assert (p_values(Conformal.of(np.full(100, 2.0)), np.full(10_000, 2.0)) == 1).all()
