"""Samples of every format that amiss parses, and seeded ways to damage them.

For a longer run than the tests make: `python tests/fuzzing.py 5000`, with the number of seeds for each parser.
"""

import io
import json
import logging
import random
import re
import sys
import tempfile
import traceback
import warnings
import wave
import zipfile
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
from cpu import TooSlow, cpu_limit

import amiss
from amiss.alerting import budget
from amiss.core.formatting import seconds_in
from amiss.core.storage import archive
from amiss.engine.baselines import FORMAT
from amiss.errors import AmissError
from amiss.io.source import Source
from amiss.io.values import cells, lists, times, units
from amiss.monitor import config, config_file
from amiss.monitor.groups import families
from amiss.monitor.sources import promql
from amiss.schema import infer
from amiss.schema.columns import ColumnChoices

CAP = 30  # seconds for one input. The usual one takes a hundredth of that, but the first log may compile kernels.
ODD_NUMBERS = ("0", "-1", "00", "0.5", "99", "65536", "4294967295", "9" * 19, "9" * 400, "9" * 5000, "1e18", "1e999")
LOOKALIKES = str.maketrans("0123456789siSk", "٠١２３٤٥٦٧８９ſıſ\u212a")  # which `\d` or `(?i)` take for the plain ones
ODD_WORDS = (
    *("", " ", "\n", "\r", "\t", "\0", "\x1f", "\xa0", "\ufeff", "\u2028", "\x1b[0m", "é", "İ", "ſ", "²", "٣", "合计"),
    *"\"'`\\,;|:.=#%/-+*()[]{}<>~$",
    *ODD_NUMBERS,
    *("nan", "inf", "NaN", "null", "true", "[]", "{}", "[[1]]", '{"a": {}}', '"\\ud800"', "\\ud800", "...", "time"),
    *("0000-00-00", "0001-01-01", "9999-12-31", "31/02/26", "24:61", "+99:99", "ms", "K", "/s", "label", "graph"),
)
ODD_VALUES = (
    None,
    True,
    0,
    -1,
    0.5,
    10**30,
    10**400,
    float("nan"),
    float("inf"),
    "",
    "x",
    "\ud800",
    [],
    [[]],
    [1, "a"],
)
ODD_VALUES += ({}, {"a": {}}, {"": 1}, [{"a": 1}], [None])


def rows(form, count=12):
    return "".join(form.format(at=at + 10, odd=at % 2) + "\n" for at in range(count))


MOLECULE = """ethanol
  sample

  2  1  0  0  0  0  0  0  0  0999 V2000
    0.0000    0.0000    0.0000 C   0  0
    1.0000    0.0000    0.0000 O   0  0
  1  2  1  0
M  END
> <weight>
46.07

$$$$
"""
GRAPHML = """<?xml version="1.0"?><graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="k" for="node" attr.name="label"><default>web</default></key>
<graph id="g" edgedefault="directed"><node id="a"><data key="k">db</data></node><node id="b"/>
<edge source="a" target="b" directed="true"/>
<hyperedge><endpoint node="a"/><endpoint node="b"/></hyperedge>
</graph>
</graphml>"""
TU = {"s_A.txt": "1, 2\n2, 1\n3, 4\n", "s_graph_indicator.txt": "1\n1\n2\n2\n", "s_node_labels.txt": "0\n1\n0\n1\n"}
TU |= {"s_edge_labels.txt": "1\n1\n2\n", "s_graph_labels.txt": "1\n-1\n"}
TEXTS = {
    "csv": "time,service,cpu,count\n" + rows("2026-03-02 14:{at}:00,s{odd},{at}.5,{at}"),
    "spreadsheet": "sep=;\nReport\n\nDate;Time;Cost;Wait\n;;€;ms\n" + rows('{at}.03.2026;14:{at};"1.2{at},5";{at}'),
    "tsv": "id\ttext\tlabel\n" + rows('{at}\t"see you" at {at} then\t{odd}'),
    "aligned": rows("  {at}.5   {odd}  1e-{at}"),
    "column": "value\n" + rows("{at},5"),
    "long": "timestamp,metric,value,unit\n" + rows("17724600{at},m{odd},{at},ms"),
    "amounts": "time,size,price,temp,share\n" + rows('{at}:30,{at}.5 MiB,"($1,2{at}.50)",2{at} K,{at}%'),
    "dates": "date,value\n" + rows('"Mon, {at} Sep 2026 2:05:{at}.5 pm +01:00",{at}'),
    "short dates": "date,value\n" + rows("{at}/03/26 14:{at},{at}"),
    "lists": "id,vector\n" + rows('{at},"[{at}.5, np.float32({odd}), 3]"'),
    "edges": "graph,caller,callee,caller_label,directed,label\n" + rows("g{odd},a{at},b,web,true,{odd}"),
    "graphml": GRAPHML,
    "log": rows("2026-03-02T14:{at}:00.5+01:00 ERROR paid {at} in {at}.5ms\n  at a.B(B.java:1)\nx.IOException: no", 4),
    "syslog": rows("Mar  2 14:{at}:00 web sshd[{at}]: Accepted key for u{odd} from 10.0.0.{at}"),
    "access log": rows('10.0.0.1 - - [{at}/Mar/2026:14:00:00 +0000] "GET /a/{at} HTTP/1.1" 200 {at} "-" "curl"'),
    "logfmt": rows('time=2026-03-02T14:{at}:00Z level=info msg="served it" took={at}ms'),
}
if find_spec("rdkit"):
    TEXTS |= {"smiles": "CCO a\nc1ccccc1 b\nCC(=O)[O-].[Na+] |f:0.1| c\nClC=CBr d\n", "sdf": MOLECULE * 2}
STAMPS = ["2026-03-02T14:00:00Z", "2026-03-02T14:05:00Z"]
SERIES = {"metric": {"job": "a"}, "values": [[1772460000, "1"], [1772460060, "2"]]}
DOCUMENTS = {
    "records": [{"time": 1772460000 + at, "disk": {"used": at}, "zone": "a", "load": 0.5} for at in range(4)],
    "vectors": [{"id": at, "vector": [at, 0.5, 2]} for at in range(4)],
    "edge records": [{"graph": at % 2, "source": at, "target": "b", "label": 1, "tag": "a"} for at in range(4)],
    "long records": [{"time": stamp, "metric": name, "value": 1, "tag": "a"} for stamp in STAMPS for name in "ab"],
    "text records": [{"text": f"see you at {at} then", "tag": "a"} for at in range(4)],
    "arrays": [[[1, 2.5], [3, 4], [5, 6]]],
    "log records": [{"time": stamp, "level": 30, "msg": "served it", "took": 5} for stamp in STAMPS * 2],
    "prometheus": [{"status": "success", "data": {"resultType": "matrix", "result": [SERIES]}}],
    "cloudwatch": [{"MetricDataResults": [{"Id": "m", "Label": "cpu", "Timestamps": STAMPS, "Values": [1, 2]}]}],
    "statistics": [{"Label": "cpu", "Datapoints": [{"Timestamp": 1772460000, "Sum": 1, "Unit": "Bytes"}] * 2}],
}
SETTINGS = """state = "state"
by = ["job"]
budget = "1/month"
timezone = "UTC"
interval = "1h30m"
learn = 900
least_change = "10%"
normal = ["2026-03-02T14:00:00", "2h"]
metrics.load.direction = "up"
alertmanager = { urls = ["http://127.0.0.1:1"], labels = { team = "a" } }
"""
SOURCES = (
    '[prometheus]\nurl = "http://127.0.0.1:1"\nqueries = { load = "sum(load)" }\n',
    '[sql]\nurl = "a.db"\nquery = "select * from t /* all */ where t >= :start and t < :end"\n',
)
QUERY = 'sum by (job) (rate(requests_total{code=~"5.."}[1h30m:1m])) # errors'
HELPERS = (
    (seconds_in, "1.5h 30m"),
    (budget.per_second, "2.5 / week"),
    (partial(config.moment_in, timezone="Europe/Paris", now=0), "2026-03-02T14:30:00"),
    (partial(config.moment_in, timezone="UTC", now=0), "+2h30m"),
    (times.zone, "Europe/Paris"),
    (partial(promql.is_counter, types={"requests_total": "counter"}), QUERY),
    (promql.adds_up, QUERY),
    (lambda query: promql.longest_range([query]), QUERY),
    (lambda pod: families.family_of(("pod",), (pod,)), "cart-7d9f8b6c5-x2x4z:80"),
    (lambda label: units.is_label(label) and units.unit_of(units.of_label(label)), "[K req/s]"),
    (lambda cell: cells.parse_numbers(pd.Series([cell, "2 kB/s"])), "-1,234.5e3 MiB/s"),
    (lists.list_of, "array([1., ..., None], dtype=float32)"),
)


def damaged_text(text, rng):
    """With a few words replaced, added, dropped or repeated; or cut short."""
    words = re.findall(r"\d+|[^\W\d]+|.", text, re.DOTALL)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, odd = rng.randrange(len(words)), rng.choice(ODD_WORDS)
        end = at + rng.choice([1, 2, 3, 20])
        way = rng.randrange(10)
        if way < 2:
            words[at] = odd
        elif way == 2:
            words[at] += odd
        elif way == 3:
            words[at:end] = [""]
        elif way == 4:
            words[at] = "".join(words[at:end])[:50] * rng.choice([2, 30, 1500])
        elif way == 5:
            words = words[: at + 1]
        elif way == 6:
            words = [odd[:400] if each == words[at] else each for each in words]
        elif way == 7:
            words = [each.translate(LOOKALIKES) if each == words[at] else each for each in words]
        elif way == 8:
            number = rng.choice(ODD_NUMBERS)
            places = [place for place, each in enumerate(words) if each.isdigit()]
            words[rng.choice(places or [at])] = number
        else:
            words[at] = rng.choice(words)
    return "".join(words)


def damaged_bytes(data, rng, reach=None):
    """With a few of the first `reach` bytes overwritten, and perhaps cut short."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 2, 4])):
        at = rng.randrange(reach or len(data))
        odd = rng.choice([b"\0", b"\1", b"\xff", b"\0" * 4, b"\xff" * 4, rng.randbytes(1)])
        data[at : at + len(odd)] = odd
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.1 else data)


def damaged_tree(tree, rng):
    """With one value replaced by a value of any type, or with one key dropped."""
    if not isinstance(tree, dict | list) or not tree or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    tree = tree.copy()
    keys = list(tree) if isinstance(tree, dict) else range(len(tree))
    [key] = rng.choices(keys, weights=[_leaves(tree[each]) for each in keys])
    if rng.random() < 0.05:
        del tree[key]
    else:
        tree[key] = damaged_tree(tree[key], rng)
    return tree


def _leaves(tree):
    if not isinstance(tree, dict | list):
        return 1
    return 1 + sum(map(_leaves, tree.values() if isinstance(tree, dict) else tree))


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as packed:
        for name, content in members.items():
            packed.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


@cache
def workbook():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["time", "load", "zone"])
    for at in range(5):
        book.active.append([pd.Timestamp(2026, 3, 2, at).to_pydatetime(), at + 0.125, "a"])
    book.save(file)
    with zipfile.ZipFile(file) as packed:
        return {name: packed.read(name).decode() for name in packed.namelist() if "docProps" not in name}


@cache
def recording():
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((2, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(range(200)))
    return file.getvalue()


@cache
def model_file():
    frame = pd.DataFrame({"load": np.random.default_rng(0).normal(size=60), "zone": ["a", "b"] * 30})
    with tempfile.TemporaryDirectory() as folder:
        amiss.fit(frame).save(Path(folder, "m.amiss"))
        return Path(folder, "m.amiss").read_bytes()


def read(data, rng, folder):
    """As `fit` does, up to the items: whole or in chunks, and with the kind told or not."""
    file = folder / "input"
    file.write_bytes(data)
    choices = ColumnChoices(kind=rng.choice([None] * 6 + ["log", "text"]))
    source = infer.expecting(Source.of(file), choices)
    source = source.split() if rng.random() < 0.2 else replace(source, partitions=())
    for table in source.chunks():
        infer.infer(table, choices).apply(table)


def read_text(text, rng, folder):
    read(damaged_text(text, rng).encode(), rng, folder)


def read_documents(documents, rng, folder):
    if rng.random() < 0.3:
        read_text("\n".join(map(json.dumps, documents)), rng, folder)
        return
    documents = list(documents)
    for _ in range(rng.choice([1, 1, 2])):
        seed = rng.random()
        for at in rng.sample(range(len(documents)), rng.choice([1, len(documents)])):
            documents[at] = damaged_tree(documents[at], random.Random(seed))
    read("\n".join(map(json.dumps, documents)).encode(), rng, folder)


def read_zip(members, rng, folder):
    if rng.random() < 0.2:
        read(damaged_bytes(zipped(members), rng), rng, folder)
    else:
        name = rng.choice(list(members))
        read(zipped(members | {name: damaged_text(members[name], rng)}), rng, folder)


def read_workbook(rng, folder):
    read_zip(workbook(), rng, folder)


def read_recording(rng, folder):
    read(damaged_bytes(recording(), rng, reach=48), rng, folder)


def load_model(rng, folder):
    """A file with damaged bytes, or one whose digest is right and whose content is not."""
    file = folder / "m.amiss"
    file.write_bytes(model_file())
    if rng.random() < 0.4:
        file.write_bytes(damaged_bytes(model_file(), rng))
    else:
        archive.write(file, FORMAT, damaged_tree(archive.read(file, FORMAT).content, rng))
    amiss.load(file)


def load_settings(rng, folder):
    file = folder / "watch.toml"
    file.write_bytes(damaged_text(SETTINGS + rng.choice(SOURCES), rng).encode())
    config_file.load(str(file))


def call_helpers(rng, folder):
    for helper, sample in HELPERS:
        with suppress(AmissError):
            helper(damaged_text(sample, rng))


PARSERS = {name: partial(read_text, text) for name, text in TEXTS.items()}
PARSERS |= {name: partial(read_documents, documents) for name, documents in DOCUMENTS.items()}
PARSERS |= {"tu": partial(read_zip, TU), "xlsx": read_workbook, "wav": read_recording}
PARSERS |= {"model": load_model, "settings": load_settings, "helpers": call_helpers}


def faults(name, seeds, folder):
    """The traceback for each seed whose input gives neither a result nor an `AmissError` in time."""
    found = {}
    for seed in seeds:
        try:
            with cpu_limit(CAP), suppress(AmissError), warnings.catch_warnings(action="ignore"):
                PARSERS[name](random.Random(f"{name} {seed}"), folder)
        except (Exception, TooSlow):  # noqa: BLE001
            found[seed] = traceback.format_exc(-4)
    return found


if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch:
        for parser in PARSERS:
            for seed, fault in faults(parser, range(int(sys.argv[1])), Path(scratch)).items():
                print(f"{parser}, seed {seed}: {fault}")
