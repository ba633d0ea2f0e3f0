"""The rule that opens and closes incidents, on evidence that is spelt out row by row."""

import pytest

from amiss.alerting import budget, policy
from amiss.detector import StreamParams
from amiss.series.evidence import NO_SCORE, OFF, SHIFTED, USUAL

EVIDENCE = {".": (NO_SCORE, USUAL), "o": (0.55, OFF), "P": (1.5, OFF), "W": (4.0, OFF), "S": (0.0, SHIFTED)}


def marks(*channels, unrest=0.0):
    """Each channel's rows are (.) usual, (o)ff a little, (P)lainly off, (W)ild or (S)hifted.

    Returns each row's incident as a letter for its slot, in capitals where it opens.
    """
    state = policy.PolicyState.start()
    state.make_room(len(channels))
    params = StreamParams(interval=60, metrics=len(channels))
    [rules] = policy.rules_for(budget.per_second("1/month"), params)
    found = ""
    for row in zip(*channels, strict=True):
        for channel, letter in zip(state.channels, (*row, "."), strict=True):
            channel.score, channel.status = EVIDENCE[letter]
        mark, slot, *_ = policy.judge(state.slots, state.channels, unrest, rules)
        found += {policy.FINE: ".", policy.INSIDE: "abcd"[slot], policy.OPENS: "ABCD"[slot]}[mark]
    return found


def test_one_plain_row_opens_an_incident_and_mild_ones_do_not():
    assert marks("ooo.P.o") == "....A.a"


def test_mild_rows_open_one_once_they_last_or_come_together():
    assert marks("o" * 30).index("A") in range(10, 25)
    assert marks(*["o"] * 4) == "A"


def test_an_incident_closes_after_thirty_quiet_rows():
    assert marks("P" + "." * 29 + "P") == "A" + "." * 29 + "a"
    assert marks("P" + "." * 30 + "P") == "A" + "." * 30 + "A"


def test_a_metric_that_follows_soon_joins_and_a_later_fault_is_another_incident():
    assert marks("P" * 10, "." * 5 + "P" * 5) == "A" + "a" * 9
    assert marks("S" * 60, "." * 50 + "PP" + "." * 8) == "A" + "a" * 49 + "Bb" + "a" * 8


def test_an_outage_soon_after_a_blip_is_an_incident_of_its_own():
    assert marks("P" + "." * 21, "." * 20 + "PP") == "A" + "." * 19 + "Bb"
    assert marks("P" + "." * 19 + "WW") == "A" + "." * 19 + "Bb"


def test_a_fault_that_spreads_row_by_row_is_one_incident():
    assert marks("PPPP", ".WWW", "..WW", "...W") == "Aaaa"


def test_a_fifth_fault_joins_the_newest_incident():
    channels = ["." * (40 * at) + "S" * (200 - 40 * at) for at in range(5)]
    assert marks(*channels)[::40] == "ABCDd"


def test_a_restless_group_needs_more_but_a_lasting_fault_still_counts():
    assert marks("P.", "..", unrest=2.0) == ".."
    assert marks("P" * 20, "." * 20, unrest=2.0).index("A") < 12


@pytest.mark.parametrize("interval", [10, 60, 3600])
def test_a_larger_budget_lowers_the_bar(interval):
    params = StreamParams(interval=interval, metrics=1)
    bars = [policy.rules_for(budget.per_second(each), params)[0].bar for each in ("1/year", "1/month", "1/day")]
    assert bars[0] > bars[1] + 0.2 > bars[2] + 0.4
