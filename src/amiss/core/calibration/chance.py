"""Test whether a count of alarms is higher than the false-alarm rate explains."""

FIT_TO_FIT = 0.2  # The relative standard deviation of the rate between fits, beyond sampling error.


def alarm_variance(count: int, rate: float, learnt: int) -> float:
    """The variance of the number of alarms among `count` normal items.

    A threshold set on `learnt` items is itself uncertain.
    """
    mean = count * rate
    return mean + mean**2 * (1 / (rate * learnt + 1) + FIT_TO_FIT**2)


def tail_probability(alarms: int, mean: float, variance: float) -> float:
    """The chance of at least this many alarms, by the negative binomial with that mean and variance."""
    if alarms <= mean:
        return 1.0
    from scipy.special import betainc

    return float(betainc(alarms, mean**2 / (variance - mean), 1 - mean / variance))
