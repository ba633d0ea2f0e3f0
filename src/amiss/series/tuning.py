"""The numbers that were chosen on real metrics, in one place. `benchmarks/incidents.py` shows how well they carry over.

A *gain* is the share of an error that one row teaches. A *score* is about ln(what is seen / its usual peak).
"""

from typing import NamedTuple


class Tuning(NamedTuple):
    # The forecast
    level_gain: float = 0.0115
    daily_gain: float = 0.12  # for one visit to a slot, however many rows that has
    weekly_gain: float = 0.045
    short_gain: float = 0.27  # of the running means that see a spike
    error_cap: float = 3.3  # mean errors: a larger error teaches no more than this

    # Usual peaks
    usual_share: float = 0.043  # of the blocks pass a view's usual peak
    spike_tail: float = 0.28  # a view whose peaks spread less than this, in ln, has its score sharpened,
    lasting_tail: float = 0.5  # and a lasting change from this spread on,
    sharpest: float = 2.45  # by this factor at most

    # Scores
    spike_margin: float = 0.07  # each is taken off its view's score
    lasting_margin: float = 1.0
    fall_margin: float = 0.45
    stillness_margin: float = 0.0
    other_side: float = 0.62  # a spike's usual peak moves so far towards that of the other side, if that is higher
    record_bonus: float = 0.17  # for a spike beyond all recent values
    off: float = 0.5  # the score at which a metric is off

    # Levels
    tolerance: float = 0.0135  # of a wandering metric's size: a step that is no news
    creep: float = 0.005  # of its size: the drift in a day that is no news
    band_wanders: float = 3.7  # a level has shifted beyond so many times its wander in training,
    band_errors: float = 2.0  # and so many mean errors

    # Habits
    habit_room: float = 1.45  # times as large and as long as its precedents, at most, for an excursion to be a habit
    spiky_blips: float = 18.0  # in two weeks make a lone metric spiky

    # Incidents
    steepness: float = 2.5  # of the bar, as the budget shrinks
    margin: float = -0.345  # the bar at a budget that a usual peak would just meet
    lasting_score: float = 0.3  # a score that stays above this adds up,
    lasting_bars: float = 4.5  # and opens an incident at so many times the bar

    # Groups
    others: float = 0.4  # the weight of each score beside the highest
    knee: float = 1.8  # beyond this score, a metric's weight in its group grows
    beyond_knee: float = 0.4  # only at this rate
    unrest_share: float = 0.015  # of the blocks pass a group's unrest
    calm_unrest: float = 0.3  # what independent Gaussian metrics reach
    unrest_weight: float = 2.3  # the bar rises by this share of itself for each unit of unrest beyond that


TUNING = Tuning()
