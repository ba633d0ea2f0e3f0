"""Find spam after learning from ordinary messages alone, by the published method and by the default.

Usage: sms_spam.py FILE

FILE is the SMS Spam Collection of Almeida and Gómez Hidalgo (https://doi.org/10.24432/C5CC84), as UCI
publishes it or as a CSV: a column of `ham` or `spam`, then the message.
"""

import sys
from pathlib import Path

import pandas as pd

import amiss


def read(path):
    with Path(path).open("rb") as file:
        tabs = b"\t" in file.readline()
    form = {"sep": "\t", "quoting": 3, "header": None} if tabs else {"encoding": "latin-1"}
    return pd.read_csv(path, usecols=[0, 1], na_filter=False, **form).set_axis(["label", "text"], axis=1)


messages = read(sys.argv[1])
normal = messages[messages["label"] == "ham"].sample(frac=0.6, random_state=0)
rest = messages.drop(normal.index)

for title, options in {
    "vmf on words": {"method": "vmf", "words": True},
    "vmf on characters": {"method": "vmf"},
    "the default": {},
}.items():
    found = amiss.fit(normal, **options).evaluate(rest, rate=0.05)
    print(f"{title:18} AUROC {found.auroc:.3f}; alarms: {found.caught:.0%} of spam, {found.false_alarms:.1%} of ham")
