"""What answers are worth: on real series, each incident is dismissed or confirmed by the labels as it closes.

Usage: python benchmarks/answers.py FOLDER, which is laid out as `labelled.py` says. Also measures `label=` at `fit`.
"""

import logging
import sys
from pathlib import Path

import labelled
import numpy as np
from common import one_thread, print_table

import amiss
from amiss.alerting import policy
from amiss.alerting.paging import Paging
from amiss.engine.checker import Checker
from amiss.engine.params import CheckParams
from amiss.io.source import Source

ROWS_AT_ONCE = {True: 1, False: 10}  # by whether they are hourly. An answer comes no later than so many rows.


class Answers(Paging):
    def __init__(self):
        self.examples = []

    def examples_of(self, group):
        return self.examples


def answered_onsets(series, verdicts=(False, True)):
    """The rows at which incidents are told, when each is answered as `amiss dismiss` or `amiss confirm` would."""
    baselines = amiss.fit(series.history).baselines
    rows = baselines.schema.apply(*Source.of(series.later).chunks()).rows
    answers = Answers()
    checker = Checker(baselines, CheckParams(paging=answers))
    step = ROWS_AT_ONCE[bool(series.is_hourly)]
    onsets = []
    told_at = {}
    for start in range(0, len(rows), step):
        group = checker.group(())
        judged = group.judge(rows[start : start + step], range(start, start + step), None)
        for row in np.flatnonzero(judged.findings.rows["mark"] == policy.OPENS):
            judged.findings.rows[row]["incident"] = checker.next_incident()
        for name, incident in group.conclude(judged):
            if name == "opened":
                onsets.append(incident.last)
                told_at[incident.number] = incident.last
            elif name == "resolved":
                is_fault = bool(labelled.hits(series, np.array([told_at[incident.number]])).any())
                if is_fault in verdicts:
                    answers.examples += incident.as_examples(is_fault)
                    checker.reconsider(())
    return np.array(onsets, int)


def taught_onsets(series):
    model = amiss.fit(series.history.assign(label=series.past_labels.astype(int)), label="label")
    return amiss.incidents(model.check(series.later))["first_row"].to_numpy(int)


WAYS = {
    "No answers": labelled.onsets_of,
    "Dismissals and confirmations": answered_onsets,
    "Dismissals alone": lambda series: answered_onsets(series, [False]),
    "`label=` at `fit`, and no answers": taught_onsets,
}


def cell(all_series, find):
    onsets = list(map(find, all_series))
    faults, caught, false = labelled.counts(all_series, onsets)
    return f"{caught} of {faults} caught, {false} false, F1 {labelled.f1_score(all_series, onsets)[0]:.2f}"


if __name__ == "__main__":
    one_thread()
    logging.getLogger("amiss").setLevel(logging.ERROR)
    sets = labelled.single_metrics(Path(sys.argv[1]))
    print_table(["With", *sets], [[name, *(cell(own, find) for own in sets.values())] for name, find in WAYS.items()])
