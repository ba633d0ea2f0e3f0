"""The tuning numbers of forecasts and incidents. One setting serves all data.

`benchmarks/ablation.py` shows what each part earns.
An *excess* is how far a series lies outside its envelope, in widths of that. The numbers marked † grow with the
square root of the number of metrics, since one of many is always a little off.
"""

from typing import NamedTuple


class IncidentParams(NamedTuple):
    # Forecasts
    min_reliability: float = 0.7  # split-half, for a pattern to count in every slot: less is mostly noise
    slot_errors: float = 2.5  # standard errors, for a pattern to count in one slot alone
    doubt_deviations: float = 3.0  # for what a weekday showed once to be allowed again: less is within the envelope
    job_deviations: float = 5.0  # for a row to be part of a job
    trend_errors: float = 5.0  # standard errors of the rise between stretches: a random walk seldom reaches 3
    tolerance: float = 0.05  # of its level: the steps that a wandering metric takes with no news
    past_steps: float = 1.5  # times the third largest step in training, which is tolerated too
    creep: float = 0.005  # of its level in a day, or a row if that is longer: the drift that is absorbed.
    roam: float = 2.0  # times its range in a day: how far a smooth metric may go, if training shows no daily cycle
    level_rows: float = 100.0  # over which the level is followed

    # The weight of each view in a row's severity
    value_weight: float = 2.0
    mean_weight: float = 1.0
    level_weight: float = 1.0
    ratio_weight: float = 2.0
    joint_weight: float = 1.5  # † the detector's own score

    # Envelopes
    rows_per_rank: float = 1500.0  # the bound is passed about once in so many rows
    max_rank: float = 5.0  # of 8 to 16 blocks
    learning_step: float = 0.3  # widths that one excursion may add, so that a fault is told again, and a habit is not
    half_life: float = 5000.0  # rows, of what a single excursion has added
    max_outlier: float = 2.0  # times the third highest of training's blocks: more is an outage
    young_view: float = 1.5  # widths that a young envelope is given, for each time its `shortfall`
    young_joint: float = 3.0  # and that of the joint score, whose tail is longer

    # The bar, in severity. The usual severity is what one block of rows in ten reaches.
    severe_share: float = 0.0007  # of healthy rows begin an excursion that alarms. At that budget the bar is about 0.
    tail: float = 0.15  # † the rise of the bar that makes false incidents e times rarer
    usual_tail: float = 0.07  # † and this share more of the usual severity, for a group that is often off
    usual_weight: float = 0.6  # of the usual severity, in the bar of a group with very many metrics
    max_usual_excess: float = 1.0  # † a row with more is plainly a fault, and must not raise the bar
    max_bar: float = 2.0  # † no budget is strict enough to hide more
    plain: float = 0.7  # † an excess that opens an incident by itself
    usual_plain: float = 6.0  # † times the usual severity, which is added to that

    # Rows
    alarm_severity: float = 0.25  # at which a row alarms, whatever the detector's own score
    fault_severity: float = 0.8  # at which a value is kept out of the detector's running mean
    hold: float = 0.15  # † less this: the excess that keeps an incident open
    away: float = 0.16  # † widths beyond its fitted range, at which a lasting change keeps an incident open
    drifted: float = 0.5  # † and at which it opens one, however slowly it came
    long_away: float = 300.0  # † rows after which being away at all opens one
    lasting_ratio: float = 0.3  # what a width of the slow mean's own range, which is narrower, counts for in that


PARAMS = IncidentParams()
