"""The positions in the arrays that the forecast's kernels read and write."""

from amiss.streaming import envelope

DAY = 86400.0

# A metric's coefficients. They are on its own scale: ln(x + pseudocount) if noise grows with its level, and else x.
(
    IS_FORECAST,  # categories and constants are left to the detector
    IS_LOG,
    PSEUDOCOUNT,  # 0 for a metric that may be negative
    BASE,  # the level at the end of training
    SLOPE,  # per second
    CREEP,  # the fastest drift that is absorbed, per second
    ROAM,  # how far a daily cycle that training was too short to show may take it, gradually
    TOLERANCE,  # the largest step that is no news
    USUAL_LOW,  # 99% of training's residuals lie within these
    USUAL_HIGH,
    FITTED_LOW,  # and all but its outages within these,
    FITTED_HIGH,
    LASTING_LOW,  # as did the slow mean of the log ratio
    LASTING_HIGH,
    ACCEPTED_LOW,  # `update` has accepted any offset within these
    ACCEPTED_HIGH,
    MIN_WIDTH,  # of an envelope
    RESOLUTION,  # the step between the values of a metric that has few
    RATIO_UNIT,  # the log ratio that one unit of the scale makes
    FIRST_JOB,  # its jobs are `jobs[FIRST_JOB:LAST_JOB]`
    LAST_JOB,
) = range(21)
COEFFICIENTS = LAST_JOB + 1

# The rows of a metric's weekly profile: its season, and what its slots may add to that.
SEASON, DOUBT = range(2)
# A job. Times are seconds of the local day, and `WEEKDAYS` has a bit for each from Monday.
OPENS, DUE, CLOSES, HEIGHT, MAX_HEIGHT, WEEKDAYS = range(6)
# A group's timing: the end of training, the seconds between rows, and where in the profile's slots they lie.
REFERENCE, INTERVAL, PHASE = range(3)

# The views of a metric, and the rows over which each is an exponential mean. The first two are of its residual. Then
# come two of its level with no season taken off, which a poor profile cannot blur, and two of its log ratio to the
# expected value, which see a fall towards 0.
VALUE, MEAN, LEVEL, SLOW_LEVEL, RATIO, MEAN_RATIO = range(6)
SPANS = (1.0, 3.0, 6.0, 12.0, 1.0, 6.0)
VIEWS = len(SPANS)
# What can be traced of each row: its views and `LASTING_RATIO`, and then its expected range in the user's units.
RANGE_LOW, RANGE_HIGH, TRACED = range(VIEWS + 1, VIEWS + 4)

# A metric's memory. Its views come first. It ends with a schedule, and an envelope for each side of each view.
(
    LASTING_RATIO,  # a slow mean of the log ratio to the expected value, whatever the regime
    LASTING,  # and of the residual
    LAST_TIME,
    SEEN,  # rows
    ANCHOR,  # the creep that has been absorbed
    ALLOWANCE,  # for more of it
    OFFSET,  # from the anchor, within the tolerance
    REGIME,  # the lasting change that the views are taken from, so that a second fault stands out; or 0
    AWAY_RUN,  # rows for which it has been away from its fitted range
    RETURN_RUN,  # rows together that have looked like the end of an excursion
    CALM_RUN,  # rows since a view was outside its envelope
    JOB_STATE,  # NO_JOB, AWAITED or HAS_RUN
    LAST_AMOUNT,  # of the last row, in the user's units,
    LAST_EXPECTED,  # and what was expected of it
    SCHEDULE,
) = range(VIEWS, VIEWS + 15)
ENVELOPES = SCHEDULE + envelope.SCHEDULE_SIZE
MEMORY = ENVELOPES + 2 * VIEWS * envelope.SIZE
NO_JOB, AWAITED, HAS_RUN = range(3)

# What is found of one metric at one row, after the evidence that `streaming.incidents` names.
(
    EXPECTED,  # in the user's units
    DISTANCE,  # from that, where 1 is the edge of the usual range
    EXPLAINED,  # the part of the value that growth, creep, a small step or a job explains, in the user's units
    STAND_IN,  # if the row is off and the stream adapts, the expected value less what is explained; else NaN
    IS_NOVEL,  # 1 for what training never showed and no forecast covers: a gap, a new level, a constant that moves
    HAS_RETURNED,  # 1 at the first rows after an excursion
) = range(3, 9)
FOUND = HAS_RETURNED + 1
